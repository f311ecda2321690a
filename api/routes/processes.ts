import { z } from "zod";
import { createValidationError } from "../../core/errors.ts";
import {
  execSchema,
  OUTPUT_CURSOR_PATTERN,
  type OutputQuery,
  outputQueryFields,
  runArtifactSchema,
  startProcessSchema,
  waitForProcessSchema,
} from "../../core/schemas/processes.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import {
  execResultResponseSchema,
  processReleasedResponseSchema,
  processReportResponseSchema,
  processResponseSchema,
  startProcessResponseSchema,
} from "../../core/schemas/responses/processes.ts";
import { validateInput } from "../../core/validation/validate.ts";
import { parseIdempotencyKey } from "../http/idempotency.ts";
import { booleanParam } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { formatSseFrame, KEEP_ALIVE_INTERVAL_MS, SSE_KEEP_ALIVE_FRAME, sendStream } from "../http/streams.ts";
import { runArtifact } from "../services/agent/artifact-run.ts";
import { executeCommand } from "../services/agent/exec.ts";
import * as processes from "../services/agent/processes.ts";

const PROCESS_PATH = "sessions/:id/processes/:childId";

/** The bounds of the output poll interval, which doubles for as long as the process writes nothing. */
const MIN_POLL_INTERVAL_MS = 50;
const MAX_POLL_INTERVAL_MS = 500;

/** Yields an `output` event for each new piece of output, and then one `exit` event. Each event's ID is a cursor. */
async function* generateOutputFrames(context: RouteContext, query: OutputQuery): AsyncGenerator<string> {
  const { childId: processId, signal } = context;
  let previousCursor = query.cursor;
  let pollIntervalMs = MIN_POLL_INTERVAL_MS;
  let lastSentAt = 0;
  while (!signal.aborted) {
    const report = await processes.readProcessOutputWithRetry(context, processId, { ...query, cursor: previousCursor });
    const { stdout, stderr, stdout_base64, stderr_base64, truncated, cursor, ...process } = report;
    const hasNewOutput = Boolean(stdout || stderr || truncated);
    if (hasNewOutput)
      yield formatSseFrame(cursor, { type: "output", stdout, stderr, stdout_base64, stderr_base64, truncated, cursor });
    if (process.state !== "running") return yield formatSseFrame(cursor, { ...process, type: "exit" });
    if (hasNewOutput || Date.now() - lastSentAt > KEEP_ALIVE_INTERVAL_MS) {
      if (!hasNewOutput) yield SSE_KEEP_ALIVE_FRAME;
      lastSentAt = Date.now();
    }
    pollIntervalMs =
      cursor === previousCursor ? Math.min(2 * pollIntervalMs, MAX_POLL_INTERVAL_MS) : MIN_POLL_INTERVAL_MS;
    previousCursor = cursor;
    await processes.waitForProcessExit(context, processId, pollIntervalMs);
  }
}

export const processRoutes = [
  defineRoute({
    method: "POST",
    path: "sessions/:id/exec",
    access: "execute_command",
    summary: "Run a command or an artifact, and wait for it to exit",
    // The handler selects the schema, because the errors of a union do not name the invalid field.
    body: z.looseObject({}),
    documentedBody: { json: z.union([execSchema, runArtifactSchema]) },
    response: execResultResponseSchema,
    handler: (context) =>
      "artifact_id" in context.body
        ? runArtifact(context, validateInput(runArtifactSchema, context.body))
        : executeCommand(context, validateInput(execSchema, context.body)),
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id/processes",
    access: "start_process",
    summary: "Start a process",
    idempotent: true,
    body: startProcessSchema,
    response: startProcessResponseSchema,
    handler: (context) => processes.startProcess(context, context.body, parseIdempotencyKey(context)),
  }),
  defineRoute({
    method: "GET",
    path: "sessions/:id/processes",
    access: "list_processes",
    summary: "List the processes that have not been released",
    response: createPageSchema(processResponseSchema),
    handler: async (context) => ({ data: await processes.listProcesses(context), next_page: null }),
  }),
  defineRoute({
    method: "GET",
    path: PROCESS_PATH,
    access: "list_processes",
    summary: "Get a process",
    response: processResponseSchema,
    handler: (context) => processes.getProcess(context, context.childId),
  }),
  defineRoute({
    method: "GET",
    path: `${PROCESS_PATH}/output`,
    access: "get_process_output",
    summary: "Read a process's output, or follow it as server-sent events",
    query: { ...outputQueryFields, follow: booleanParam.default(false) },
    response: processReportResponseSchema,
    rawResponse: "events",
    async handler(context) {
      const { childId: processId, query, request } = context;
      if (!query.follow) return processes.readProcessOutput(context, processId, query);
      const cursor = request.headers["last-event-id"]?.toString() || query.cursor;
      if (cursor && !OUTPUT_CURSOR_PATTERN.test(cursor))
        throw createValidationError("Last-Event-ID", "must be the id of one of this stream's events");
      // Throws for an unknown process while an error status can still be sent.
      await processes.getProcess(context, processId);
      return sendStream(context, "text/event-stream", generateOutputFrames(context, { ...query, cursor }));
    },
  }),
  defineRoute({
    method: "POST",
    path: `${PROCESS_PATH}/wait`,
    access: "wait_for_process",
    summary: "Wait for a process to exit, and get its output",
    body: waitForProcessSchema,
    response: processReportResponseSchema,
    handler: (context) => processes.waitForProcess(context, context.childId, context.body),
  }),
  defineRoute({
    method: "POST",
    path: `${PROCESS_PATH}/kill`,
    access: "kill_process",
    summary: "Kill a process and its children",
    response: processResponseSchema,
    handler: (context) => processes.killProcess(context, context.childId),
  }),
  defineRoute({
    method: "DELETE",
    path: PROCESS_PATH,
    access: "release_process",
    summary: "Release a process, and delete its output",
    response: processReleasedResponseSchema,
    handler: (context) => processes.releaseProcess(context, context.childId),
  }),
];
