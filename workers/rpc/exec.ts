import type { CommandRpcInput } from "../../core/protocols/worker.ts";
import { OutputTail } from "../../sandbox/runner/output-tail.ts";
import { encodeCommandOutput, prepareCommand, runWithReconnect } from "./commands.ts";
import type { Workspace } from "./workspace.ts";

const MAX_POLL_INTERVAL_MS = 1000;

/**
 * Runs one command and waits for it to exit. If `signal` aborts, the handler detaches and the command keeps running.
 */
export async function handleExecRequest(workspace: Workspace, input: CommandRpcInput, signal: AbortSignal) {
  const { run: newRun, launchOptions, secrets } = await prepareCommand(workspace, input);
  const createTail = () => new OutputTail(input.request.output_limit, [...workspace.spec.credentials, ...secrets]);
  const [stdout, stderr] = [createTail(), createTail()];
  return runWithReconnect(workspace, newRun.id, signal, async (run) => {
    const [, exit] = await Promise.all([
      run.start(launchOptions),
      run.followOutput({ out: stdout, err: stderr }, signal, MAX_POLL_INTERVAL_MS),
    ]);
    run.release();
    if (!exit) throw new Error("its run journal entry is missing from the sandbox");
    return { exit, ...encodeCommandOutput(stdout, stderr) };
  });
}
