/** Streams the log of a step of a session or a build. */
import { hasSetupEnded } from "../../core/session/phases.ts";
import { readStepLog } from "../../store/sessions/step-logs.ts";
import { type StepRow, selectSteps } from "../../store/sessions/steps.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";
import { requireFound } from "../http/assertions.ts";
import type { RouteContext } from "../http/route.ts";
import { sendStream } from "../http/streams.ts";
import { callWorker } from "./worker-client.ts";

/** Returns the session or build that the path names, or throws if the caller has no access to it. */
type SessionLoader = (context: RouteContext) => Promise<SessionRow>;

/** How often a worker is asked to copy a running service's log to the store. Also the poll interval for any log. */
const LOG_SYNC_INTERVAL_MS = 1000;
const LOG_SYNC_TIMEOUT_MS = 2000;

/** Looks the step up by ID first, and then by name. */
async function requireStep({ store, id }: RouteContext, idOrName: string): Promise<StepRow> {
  const stepsQuery = selectSteps(store.db, id);
  const step =
    (await stepsQuery.where("id", "=", idOrName).executeTakeFirst()) ??
    (await stepsQuery.where("name", "=", idOrName).executeTakeFirst());
  return requireFound(step, "step", idOrName);
}

const isRunningService = (session: SessionRow, step: StepRow) =>
  session.phase !== "terminated" && step.operation === "startService" && step.state === "succeeded";

function canProduceOutput(session: SessionRow, step: StepRow): boolean {
  if (step.state === "pending") return !hasSetupEnded(session.phase);
  return step.state === "running" || isRunningService(session, step);
}

async function* readLogChunks(
  context: RouteContext,
  loadSession: SessionLoader,
  stepId: string,
  shouldFollow: boolean,
): AsyncGenerator<string | Buffer> {
  const { store, signal, id } = context;
  let offset = 0;
  let nextSyncAt = 0;
  while (!signal.aborted) {
    const session = await loadSession(context);
    const step = await requireStep(context, stepId);
    if (isRunningService(session, step) && Date.now() >= nextSyncAt) {
      // If no worker responds, the stored part of the log is still returned.
      await callWorker(store, session, "syncLog", { stepId }, AbortSignal.timeout(LOG_SYNC_TIMEOUT_MS)).catch(() => {});
      nextSyncAt = Date.now() + LOG_SYNC_INTERVAL_MS;
    }
    for (;;) {
      const { bytes, dropped, end } = await readStepLog(store, id, stepId, offset);
      if (end === offset) break;
      if (dropped > 0) yield `[berth: ${dropped} earlier bytes of this log were dropped]\n`;
      yield bytes;
      offset = end;
    }
    if (!shouldFollow || !canProduceOutput(session, step)) return;
    await store.changes.waitForChange(id, session.revision, LOG_SYNC_INTERVAL_MS, signal);
  }
}

/** Sends the log of the step that `:childId` names. With `shouldFollow`, streams until the step can write no more. */
export async function sendStepLog(
  context: RouteContext,
  loadSession: SessionLoader,
  shouldFollow: boolean,
): Promise<void> {
  await loadSession(context);
  const step = await requireStep(context, context.childId);
  return sendStream(context, "text/plain; charset=utf-8", readLogChunks(context, loadSession, step.id, shouldFollow));
}
