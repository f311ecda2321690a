/** Measures the CPU and memory usage of idle sessions. */
import type { Session } from "../../core/schemas/responses/sessions.ts";
import type { Daemon } from "../../test/support/daemon.ts";
import type { Installation } from "../../test/support/installation.ts";
import { sleep } from "../../test/support/wait.ts";
import type { BenchmarkEnvironment } from "../environment.ts";
import { waitForSandboxCount } from "../implementations/berth.ts";
import { readCpuTimeMs, readMemoryMb } from "../resource-usage.ts";
import { formatCheckResult, measureCases, printDurations } from "../statistics.ts";
import { buildTrivialSteps } from "../workload-builders.ts";

const MAX_MB_PER_SESSION = 1;
const CONCURRENCY = 8;

/** Starts `count` sessions. Each runs steps and a command, so that it holds the resources of a session that has been used. */
async function startSessions(berth: Installation, count: number): Promise<Session[]> {
  const sessions: Session[] = [];
  let started = 0;
  async function startSessionsSerially(): Promise<void> {
    while (started++ < count) {
      const session = await berth.createReadySession({ config: { setup_commands: buildTrivialSteps(2).steps } });
      await berth.runShell(session, "true");
      sessions.push(session);
    }
  }
  await Promise.all(Array.from({ length: CONCURRENCY }, startSessionsSerially));
  return sessions;
}

/** Waits for earlier work to finish, and then measures each daemon for `seconds`. `cpu` is in percent of one core. */
async function measureIdleUsage(daemons: Daemon[], seconds: number) {
  await sleep(seconds * 500);
  const [before, start] = [daemons.map(readCpuTimeMs), performance.now()];
  await sleep(seconds * 1000);
  return daemons.map((daemon, index) => ({
    cpu: (100 * (readCpuTimeMs(daemon) - (before[index] ?? 0))) / (performance.now() - start),
    mb: readMemoryMb(daemon, "VmRSS"),
  }));
}

export async function benchmarkIdleSessions(environment: BenchmarkEnvironment): Promise<void> {
  const berth = await environment.startBerth();
  const daemons = { worker: berth.worker, API: berth.api, Temporal: await environment.getTemporal() };
  const [count, seconds] = [environment.scaleSize(300), environment.scaleSize(30)];

  // Warm up first, so that the baseline includes the code that a session loads and compiles.
  for (const { id } of await startSessions(berth, environment.scaleSize(20)))
    await berth.call("DELETE", `sessions/${id}`);
  await waitForSandboxCount(berth);
  const baselineUsage = await measureIdleUsage(Object.values(daemons), seconds);
  const sessions = await startSessions(berth, count);
  const loadedUsage = await measureIdleUsage(Object.values(daemons), seconds);

  console.log(`\nNo session, and ${count} idle ones; CPU in percent of one core, over ${seconds} s`);
  for (const [index, name] of Object.keys(daemons).entries()) {
    const [baseline, all] = [baselineUsage[index], loadedUsage[index]];
    if (!baseline || !all) continue;
    const mbPerSession = (all.mb - baseline.mb) / count;
    const cpu = `CPU ${baseline.cpu.toFixed(2)}% to ${all.cpu.toFixed(2)}%, ${((all.cpu - baseline.cpu) / count).toFixed(4)}% each`;
    const memory = `memory ${baseline.mb.toFixed(0)} to ${all.mb.toFixed(0)} MB, ${mbPerSession.toFixed(2)} MB each`;
    const suffix =
      name === "worker"
        ? `; ${formatCheckResult(mbPerSession < MAX_MB_PER_SESSION, `under ${MAX_MB_PER_SESSION} MB`)}`
        : "";
    console.log(`  ${name.padEnd(9)} ${cpu};  ${memory}${suffix}`);
  }

  // With the warm-up iteration, this runs one command in every session.
  const remainingSessions = [...sessions];
  const { exec = [] } = await measureCases(count - 1, {
    exec: () => berth.runShell(remainingSessions.pop() as Session, "true"),
  });
  printDurations("then a command in each", exec);
}
