/** The time-to-ready measurement: from the request for a sandbox to the output of its first command. */
import { runOrThrow } from "../test/support/processes.ts";
import type { BenchmarkCase } from "./statistics.ts";
import type { CommandCheck, Sandbox, SandboxLauncher, Workload } from "./workload.ts";

const MAX_WARM_UP_CONCURRENCY = 4;

async function runCheck(sandbox: Sandbox, [command, expected]: CommandCheck): Promise<void> {
  const output = await sandbox.run(command);
  if (output !== expected)
    throw new Error(`${command} printed ${JSON.stringify(output)}, which is not the expected output.`);
}

/** Creates a case that starts `concurrency` sandboxes. Its clean-up leaves no pending work that could slow the next case. */
export async function createTimeToReadyCase(
  launcher: SandboxLauncher,
  workload: Workload,
  concurrency = 1,
): Promise<BenchmarkCase> {
  async function startSandbox(): Promise<Sandbox> {
    const sandbox = await launcher.start();
    await runCheck(sandbox, workload.first);
    return sandbox;
  }
  await launcher.waitUntilIdle?.();
  return async (isWarmUp) => {
    const length = isWarmUp ? Math.min(concurrency, MAX_WARM_UP_CONCURRENCY) : concurrency;
    const sandboxes = await Promise.all(Array.from({ length }, startSandbox));
    return async () => {
      for (const sandbox of sandboxes) if (workload.fullCheck && isWarmUp) await runCheck(sandbox, workload.fullCheck);
      await Promise.all(sandboxes.map((sandbox) => sandbox.remove()));
      await launcher.waitUntilIdle?.();
      await runOrThrow("sync", []);
    };
  };
}
