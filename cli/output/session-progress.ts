/** Displays the progress and the result of a session's setup. */
import type { Sandbox, Session, Step } from "../../client/client.ts";
import { hasSetupEnded, type Phase } from "../../core/session/phases.ts";
import { EXIT_CODES } from "../exit-codes.ts";
import { type JsonOption, printJson, printLine } from "./print.ts";
import type { ProgressContext } from "./progress-context.ts";
import { formatCacheLines, formatSessionSummary, formatStepLine } from "./session-format.ts";
import { StepList } from "./step-list.ts";

const QUEUE_POLL_SECONDS = 2;

const EXIT_CODE_BY_PHASE: Partial<Record<Phase, number>> = { ready: EXIT_CODES.ok, uncertain: EXIT_CODES.uncertain };

/**
 * Prints each new `queued_reason` until the session leaves the queue. It polls, because no event reports the reason.
 */
export async function reportQueuedReason(sandbox: Sandbox, { screen, signal }: ProgressContext): Promise<void> {
  let previousReason: string | null = null;
  for (;;) {
    const { phase, queued_reason } = await sandbox.get({ wait: QUEUE_POLL_SECONDS, signal });
    if (phase !== "queued") return;
    if (queued_reason && queued_reason !== previousReason) screen.printLine(`… waiting: ${queued_reason}`);
    previousReason = queued_reason;
  }
}

/**
 * Displays step changes until setup ends, and returns the session. It prints neither the states in `initialSteps` nor
 * the events up to and including `afterEventId`.
 */
export async function followSession(
  sandbox: Sandbox,
  initialSteps: Step[],
  { screen, signal }: ProgressContext,
  afterEventId?: string,
): Promise<Session> {
  const stepList = new StepList(screen, initialSteps, (stepId, logSignal) =>
    sandbox.streamLog(stepId, { follow: true, signal: logSignal }),
  );
  async function followEvents(): Promise<Session> {
    for await (const event of sandbox.events({ after: afterEventId, signal })) {
      if (event.type === "session.resolved" && event.action === "fail") break;
      if ("step" in event) stepList.updateStep(event.step);
      if (event.type === "session.cache_checked") {
        for (const line of formatCacheLines(event.cache, event.warm)) screen.printLine(line);
      }
      if (event.type === "session.network_denied") screen.printLine(`… ${event.message}`);
      if (event.type === "session.moved")
        screen.printLine(`… ${event.from_host} was lost; restarting setup on another host`);
      if ("phase" in event && hasSetupEnded(event.phase)) break;
    }
    const session = await sandbox.get({ signal });
    for (const step of session.steps) stepList.updateStep(step);
    return session;
  }
  const queuePolling = new AbortController();
  reportQueuedReason(sandbox, { screen, signal: queuePolling.signal }).catch(() => {});
  return stepList.displayWhile(followEvents).finally(() => queuePolling.abort());
}

/**
 * Prints the steps of `session` that have ended, and then follows the session unless its setup has ended.
 * `afterEventId` must have been read before `session`, so that no change is missed.
 */
export async function printAndFollowSession(
  sandbox: Sandbox,
  session: Session,
  progress: ProgressContext,
  afterEventId?: string,
): Promise<Session> {
  const { screen } = progress;
  for (const line of formatCacheLines(session.cache, session.sandbox?.warm ?? false)) screen.printLine(line);
  const endedSteps = session.steps.filter(({ state }) => state !== "pending" && state !== "running");
  for (const step of endedSteps) screen.printLine(formatStepLine(step));
  return hasSetupEnded(session.phase) ? session : followSession(sandbox, session.steps, progress, afterEventId);
}

/**
 * Waits for `setupResult`, prints the session, and sets the exit code from its phase. Ctrl-C or a request error stops
 * only the display, so the error message says that the session continues.
 */
export async function reportSetupResult(
  sessionId: string,
  setupResult: Promise<Session>,
  { signal }: ProgressContext,
  { json }: JsonOption,
): Promise<void> {
  const session = await setupResult.catch((error) => {
    const hint = `${sessionId} continues in the background. Use berth get to show it, or berth rm to terminate it.`;
    throw Object.assign(new Error(signal.aborted ? hint : `${error.message}\n${hint}`), { code: error.code });
  });
  if (json) printJson(session);
  else printLine(`\n${formatSessionSummary(session)}`);
  process.exitCode = EXIT_CODE_BY_PHASE[session.phase] ?? EXIT_CODES.failed;
}
