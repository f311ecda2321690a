/** Changes a session's deadlines, and ends it. */
import { ApiError, SupersededError } from "../../core/errors.ts";
import { buildTerminationEvents } from "../../core/session/events.ts";
import { getSessionDeadline } from "../../core/session/lifetime.ts";
import type { TerminationReason } from "../../core/session/phases.ts";
import { findHost } from "../hosts/hosts.ts";
import { hasRunningProcess } from "../sandboxes/processes.ts";
import type { Store } from "../store.ts";
import { endAttempt, selectSteps } from "./steps.ts";
import {
  ignoreSupersededError,
  type SessionRow,
  type SessionTransaction,
  withSessionTransaction,
} from "./transaction.ts";

/** Terminates the session in `transaction`, and deletes the rows that only a live session needs. */
export async function applySessionEnd(transaction: SessionTransaction, reason: TerminationReason): Promise<SessionRow> {
  const { db, session } = transaction;
  for (const step of await selectSteps(db, session.id).where("state", "=", "running").execute()) {
    await endAttempt(transaction, step, "failed", null);
  }
  await transaction.updateSandbox({ ended: 1 });
  for (const table of ["session_files", "step_inputs", "processes", "tokens"] as const) {
    await db.deleteFrom(table).where("session_id", "=", session.id).execute();
  }
  await transaction.updateSession({
    phase: "terminated",
    termination_reason: reason,
    queued_reason: null,
    claim: null,
    ended_at: Date.now(),
  });
  await transaction.emitEvents(...buildTerminationEvents(reason));
  await transaction.notifyWorkflow();
  return transaction.session;
}

/** Terminates a session. Returns undefined if it had already ended. */
export function endSession(
  store: Store,
  sessionId: string,
  reason: TerminationReason,
): Promise<SessionRow | undefined> {
  return withSessionTransaction(store, sessionId, (transaction) => applySessionEnd(transaction, reason)).catch(
    ignoreSupersededError,
  );
}

/**
 * Terminates a session whose deadline has passed. A running process resets the idle timeout instead. The check holds
 * the session's lock, so a concurrent extension either takes effect first or is rejected.
 */
export async function endSessionIfExpired(store: Store, sessionId: string): Promise<void> {
  await withSessionTransaction(store, sessionId, async (transaction) => {
    const deadline = getSessionDeadline(transaction.session);
    if (deadline.at > Date.now()) return;
    if (deadline.reason === "idle" && (await hasRunningProcess(transaction.db, sessionId))) {
      await transaction.updateSession({ last_active_at: Date.now() });
    } else {
      await applySessionEnd(transaction, deadline.reason);
    }
  }).catch(ignoreSupersededError);
}

/**
 * Makes a session expire no earlier than `ttlMs` from now. Throws `SupersededError` if a deadline has already passed.
 */
export function extendSession(store: Store, sessionId: string, ttlMs: number): Promise<SessionRow> {
  return withSessionTransaction(store, sessionId, async (transaction) => {
    if (getSessionDeadline(transaction.session).at <= Date.now()) throw new SupersededError();
    const sandbox = await transaction.findSandbox();
    if (sandbox && (await findHost(transaction.db, sandbox.host_id))?.state === "draining") {
      throw new ApiError("host_draining", "The session's host is being drained, so the session cannot be extended.");
    }
    // The workflow needs no notification: it reads the later deadline when its current timer fires.
    await transaction.updateSession({ expires_at: Math.max(transaction.session.expires_at, Date.now() + ttlMs) });
    return transaction.session;
  });
}

/** Sets when a session ends because its host is being drained, in epoch milliseconds. Null clears the deadline. */
export async function setDrainDeadline(store: Store, sessionId: string, deadline: number | null): Promise<void> {
  await withSessionTransaction(store, sessionId, async (transaction) => {
    if (transaction.session.drain_at === deadline) return;
    await transaction.updateSession({ drain_at: deadline });
    await transaction.notifyWorkflow();
  }).catch(ignoreSupersededError);
}

/** Restarts a session's idle timeout. */
export async function markSessionActive(store: Store, sessionId: string): Promise<void> {
  await withSessionTransaction(store, sessionId, (transaction) =>
    transaction.updateSession({ last_active_at: Date.now() }),
  ).catch(ignoreSupersededError);
}
