import pRetry from "p-retry";
import { getRateLimitKey } from "../../../core/auth/access-control.ts";
import { ApiError } from "../../../core/errors.ts";
import type { OutputQuery, ProcessRequest } from "../../../core/schemas/processes.ts";
import type {
  Process,
  ProcessReleasedResponse,
  ProcessReport,
  StartProcessResponse,
} from "../../../core/schemas/responses/processes.ts";
import { exitStatusFormat } from "../../../core/stored/sandbox.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../../core/timestamps.ts";
import { filterLines } from "../../../platform/async/line-filter.ts";
import * as processes from "../../../store/sandboxes/processes.ts";
import type { SessionRow } from "../../../store/sessions/transaction.ts";
import { requireFound } from "../../http/assertions.ts";
import type { RouteContext } from "../../http/route.ts";
import { callWorker } from "../worker-client.ts";
import { assertCanRunCommand, requireUsableSession } from "./access.ts";
import { serializeProcessOutput } from "./output.ts";

/** How long a read is retried while the sandbox's worker restarts. */
const WORKER_RESTART_TIMEOUT_MS = 30_000;
const RETRY_DELAY_MS = 250;

const isWorkerUnavailable = (error: unknown) =>
  error instanceof ApiError && (error.code === "unavailable" || error.code === "outcome_unknown");

function serializeProcess({ store }: RouteContext, session: SessionRow, row: processes.ProcessRow): Process {
  const { command, args } = processes.getProcessDetails(store, session, row);
  const exit = row.exit && exitStatusFormat.parse(row.exit);
  return {
    id: row.id,
    type: "process",
    command,
    args,
    state: row.state,
    exit_code: exit?.code ?? null,
    timed_out: exit?.timedOut ?? false,
    oom_killed: exit?.oomKilled ?? false,
    created_at: formatTimestamp(row.created_at),
    ended_at: formatOptionalTimestamp(row.ended_at),
  };
}

async function requireProcess(context: RouteContext, id: string) {
  const session = await requireUsableSession(context);
  const row = requireFound(await processes.findProcess(context.store, session.id, id), "process", id);
  return { session, process: serializeProcess(context, session, row) };
}

/** Returns the session's process `id`, or throws a 404 error. */
export const getProcess = async (context: RouteContext, id: string) => (await requireProcess(context, id)).process;

/** Starts a background process. A repeated request with the same `idempotency` returns the existing process. */
export async function startProcess(
  context: RouteContext,
  request: ProcessRequest,
  idempotency: { key: string; hash: string } | null = null,
): Promise<StartProcessResponse> {
  const session = await requireUsableSession(context);
  await assertCanRunCommand(context, session, request);
  const id = await callWorker(context.store, session, "startProcess", { caller: context.caller, request, idempotency });
  const row = await processes.findProcess(context.store, session.id, id);
  // The row is missing if the request is a retry and its process has already been released.
  return row ? serializeProcess(context, session, row) : { id, type: "process", state: "released" };
}

/** Lists the session's processes that have not been released. */
export async function listProcesses(context: RouteContext): Promise<Process[]> {
  const session = await requireUsableSession(context);
  return (await processes.listProcesses(context.store, session.id)).map((row) =>
    serializeProcess(context, session, row),
  );
}

/**
 * Returns a process's state and output. The state is read first, so a report with the state `exited` always includes
 * the end of the output.
 */
export async function readProcessOutput(
  context: RouteContext,
  id: string,
  { cursor, filter_lines }: OutputQuery,
): Promise<ProcessReport> {
  const { session, process } = await requireProcess(context, id);
  const output = await callWorker(context.store, session, "readOutput", {
    processId: id,
    cursor,
    wholeLines: Boolean(filter_lines),
  }).catch((error) => {
    // The output was lost with the sandbox, but the exit status is in the database and can still be returned.
    if (process.state === "running" || !(error instanceof ApiError && error.code === "sandbox_not_running"))
      throw error;
    return { stdout: "", stderr: "", truncated: true, cursor: cursor ?? "0.0" };
  });
  const unfiltered = serializeProcessOutput(output);
  if (!filter_lines) return { ...process, ...unfiltered, cursor: output.cursor };
  const [stdout = "", stderr = ""] = await filterLines(getRateLimitKey(context.caller), filter_lines, [
    unfiltered.stdout,
    unfiltered.stderr,
  ]);
  return { ...process, stdout, stderr, truncated: unfiltered.truncated, cursor: output.cursor };
}

/** Like `readProcessOutput`, but retries while the sandbox's worker is unavailable. */
export async function readProcessOutputWithRetry(
  context: RouteContext,
  id: string,
  query: OutputQuery,
): Promise<ProcessReport> {
  return pRetry(() => readProcessOutput(context, id, query), {
    retries: Number.POSITIVE_INFINITY,
    factor: 1,
    minTimeout: RETRY_DELAY_MS,
    maxRetryTime: WORKER_RESTART_TIMEOUT_MS,
    // The signal is not passed as an option, so that an aborted request fails with its last `ApiError`.
    shouldRetry: ({ error }) => isWorkerUnavailable(error) && !context.signal.aborted,
  });
}

/** Waits up to `timeoutMs` for a process to exit. It watches the database, so a worker restart does not affect it. */
export async function waitForProcessExit(context: RouteContext, id: string, timeoutMs: number): Promise<void> {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline && !context.signal.aborted;) {
    const { session, process } = await requireProcess(context, id);
    if (process.state !== "running") return;
    await context.store.changes.waitForChange(session.id, session.revision, deadline - Date.now(), context.signal);
  }
}

/** Waits up to `timeout_seconds` for a process to exit, and returns its state and output. */
export async function waitForProcess(
  context: RouteContext,
  id: string,
  query: OutputQuery & { timeout_seconds: number },
): Promise<ProcessReport> {
  await waitForProcessExit(context, id, query.timeout_seconds * 1000);
  return readProcessOutputWithRetry(context, id, query);
}

/** Kills a process and its children. The worker is not called for a lost process of a session that is not ready. */
export async function killProcess(context: RouteContext, id: string): Promise<Process> {
  const { session, process } = await requireProcess(context, id);
  if (process.state !== "lost" || session.phase === "ready")
    await callWorker(context.store, session, "killProcess", { processId: id });
  return getProcess(context, id);
}

/** Kills a process if it is running, and deletes its record and output. */
export async function releaseProcess(context: RouteContext, id: string): Promise<ProcessReleasedResponse> {
  const { session } = await requireProcess(context, id);
  await callWorker(context.store, session, "releaseProcess", { processId: id });
  return { id, type: "process_released" };
}
