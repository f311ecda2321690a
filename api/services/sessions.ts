/** The session operations that many routes share. */
import { canAccess } from "../../core/auth/access-control.ts";
import type { Session } from "../../core/schemas/responses/sessions.ts";
import { hasSetupEnded } from "../../core/session/phases.ts";
import { endSession } from "../../store/sessions/lifetime.ts";
import { findSession, readSessionRecords } from "../../store/sessions/queries.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";
import { deliverOutboxEntry } from "../../store/sessions/workflow-outbox.ts";
import { requireFound } from "../http/assertions.ts";
import type { RouteContext } from "../http/route.ts";
import { serializeSession } from "../serializers/sessions.ts";

/** Returns the session that the path names. Throws the same 404 whether it is missing or the caller has no access. */
export async function requireSession({ store, caller, id }: RouteContext): Promise<SessionRow> {
  const session = await findSession(store, id);
  const isVisible =
    session?.purpose === "session" && canAccess(caller, session) && (caller.grant?.sessionId ?? id) === id;
  return requireFound(isVisible ? session : undefined, "session", id);
}

/** Waits until the session is neither queued nor initializing, and returns its latest row, also after a timeout. */
export async function waitUntilSetupEnds(
  { store, signal }: RouteContext,
  session: SessionRow,
  timeoutSeconds: number,
): Promise<SessionRow> {
  const deadline = Date.now() + timeoutSeconds * 1000;
  let latest = session;
  while (!hasSetupEnded(latest.phase) && Date.now() < deadline && !signal.aborted) {
    await store.changes.waitForChange(latest.id, latest.revision, deadline - Date.now(), signal);
    latest = requireFound(await findSession(store, latest.id), "session", latest.id);
  }
  return latest;
}

/** Waits up to `waitSeconds` for the session's setup to end, and then loads and serializes the session. */
export async function getSessionResponse(
  context: RouteContext,
  session: SessionRow,
  waitSeconds = 0,
): Promise<Session> {
  await waitUntilSetupEnds(context, session, waitSeconds);
  const [record] = await readSessionRecords(context.store, [session.id]);
  return serializeSession(requireFound(record, "session", session.id), context.workflows);
}

/**
 * Delivers the session's outbox entry to Temporal in the background, so that the response does not wait for it. If the
 * delivery fails, the outbox reconciler retries it.
 */
export function notifySessionWorkflow({ store, workflows, log }: RouteContext, session: SessionRow): void {
  deliverOutboxEntry(store, workflows, session).catch((err) =>
    log.warn({ err, sessionId: session.id }, "Temporal is unavailable"),
  );
}

/** Terminates the session with the reason `deleted`, unless it has already ended. Its row is kept. */
export async function deleteSession(context: RouteContext, { id }: SessionRow): Promise<void> {
  const endedSession = await endSession(context.store, id, "deleted");
  if (endedSession) notifySessionWorkflow(context, endedSession);
}
