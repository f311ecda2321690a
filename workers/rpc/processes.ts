import { ApiError, StoreUnavailableError } from "../../core/errors.ts";
import type { EncodedOutput, WorkerRpcMethods } from "../../core/protocols/worker.ts";
import { runIdFormat } from "../../core/stored/sandbox.ts";
import { OutputTail } from "../../sandbox/runner/output-tail.ts";
import {
  findProcess,
  getProcessDetails,
  markProcessReleased,
  type ProcessRow,
  recordProcess,
  recordProcessExit,
} from "../../store/sandboxes/processes.ts";
import { encodeCommandOutput, prepareCommand, runWithReconnect } from "./commands.ts";
import type { Workspace } from "./workspace.ts";

type RpcInput<Name extends keyof WorkerRpcMethods> = Parameters<WorkerRpcMethods[Name]>[0];

/** A run that has not started after this time was left by a crashed worker, and its request was not retried. */
const RUN_START_TIMEOUT_MS = 60_000;
const MAX_POLL_INTERVAL_MS = 30_000;

/**
 * Starts a background process and returns its ID. The run ID is stored before the run starts, so a retried request
 * finds that run and does not start a second one.
 */
export async function startProcess(
  workspace: Workspace,
  input: RpcInput<"startProcess">,
  signal: AbortSignal,
): Promise<string> {
  const { run: newRun, launchOptions, secrets, user } = await prepareCommand(workspace, input);
  const { command, args = null, output_limit: outputLimit } = input.request;
  let recordedRunName: string | undefined;
  try {
    const row = await recordProcess(workspace.host.store, input.sessionId, {
      sandboxId: workspace.target.sandboxId,
      runId: { name: newRun.id, user },
      details: { command, args, secrets },
      outputLimit,
      idempotency: input.idempotency,
    });
    recordedRunName = runIdFormat.parse(row.ticket).name;
    await runWithReconnect(workspace, recordedRunName, signal, (run) => run.start(launchOptions));
    return row.id;
  } catch (error) {
    // The write may have been committed despite the error, in which case a retried request needs this run.
    if (error instanceof StoreUnavailableError) recordedRunName ??= newRun.id;
    throw error;
  } finally {
    if (recordedRunName !== newRun.id) newRun.release();
  }
}

async function attachToProcess(workspace: Workspace, processId: string) {
  const row = await findProcess(workspace.host.store, workspace.session.id, processId);
  if (!row) throw new ApiError("not_found", `There is no process ${processId}.`);
  return { row, run: (await workspace.getShell()).getRun(runIdFormat.parse(row.ticket).name) };
}

/** Reads a process's masked output from `cursor`, which has the format `STDOUT_OFFSET.STDERR_OFFSET`. */
export async function readProcessOutput(
  workspace: Workspace,
  { processId, cursor = "0.0", wholeLines }: RpcInput<"readOutput">,
): Promise<EncodedOutput> {
  const { row, run } = await attachToProcess(workspace, processId);
  const secrets = [
    ...workspace.spec.credentials,
    ...getProcessDetails(workspace.host.store, workspace.session, row).secrets,
  ];
  const [stdoutOffset = 0, stderrOffset = 0] = cursor.split(".").map(Number);
  const stdout = new OutputTail(row.output_limit, secrets, stdoutOffset, wholeLines);
  const stderr = new OutputTail(row.output_limit, secrets, stderrOffset, wholeLines);
  const hasExitInJournal = row.state === "exited" && typeof (await run.getState()) !== "string";
  const readStream = hasExitInJournal ? run.drainOutput.bind(run) : run.readAvailableOutput.bind(run);
  await Promise.all([readStream("out", stdout), readStream("err", stderr)]);
  const output = encodeCommandOutput(stdout, stderr);
  // A sandbox that was restarted or replaced has lost the output of its earlier processes.
  return { ...output, truncated: output.truncated || (row.state === "exited" && !hasExitInJournal) };
}

/** Waits for the process to exit, and records its exit status. Returns immediately if its run may still be starting. */
export async function watchProcess(workspace: Workspace, row: ProcessRow, signal: AbortSignal): Promise<void> {
  const run = (await workspace.getShell()).getRun(runIdFormat.parse(row.ticket).name);
  if ((await run.getState()) === "unclaimed") {
    if (Date.now() - row.created_at < RUN_START_TIMEOUT_MS) return;
    await run.stop();
  }
  await recordProcessExit(workspace.host.store, row, await run.followOutput({}, signal, MAX_POLL_INTERVAL_MS));
}

/** Kills a process, and waits until its exit is recorded. */
export async function killProcess(workspace: Workspace, processId: string, signal: AbortSignal): Promise<void> {
  const { row, run } = await attachToProcess(workspace, processId);
  await run.stop();
  if (row.state === "running") await watchProcess(workspace, row, signal);
}

/** Kills a process if it is running, and deletes its output. */
export async function releaseProcess(workspace: Workspace, processId: string, signal: AbortSignal): Promise<void> {
  const { row, run } = await attachToProcess(workspace, processId);
  if (row.state === "running") await killProcess(workspace, processId, signal);
  await markProcessReleased(workspace.host.store, row);
  run.release();
}
