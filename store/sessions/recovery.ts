/** Restarts a session's setup: after a caller resolves its failure, or after its host is lost. */

import { SandboxLostError } from "../../core/errors.ts";
import type { OperationName } from "../../core/plan/spec.ts";
import type { ResolveRequest } from "../../core/schemas/requests.ts";
import { buildFailureEvents, buildRunningEvent } from "../../core/session/events.ts";
import { assertResolvable } from "../../core/session/resolution.ts";
import { sessionErrorFormat } from "../../core/stored/session.ts";
import { findHost } from "../hosts/hosts.ts";
import { markProcessesLost } from "../sandboxes/processes.ts";
import type { SandboxRow } from "../sandboxes/sandboxes.ts";
import type { Store } from "../store.ts";
import { applySandboxLoss } from "./failures.ts";
import { endAttempt, findStep } from "./steps.ts";
import { type SessionRow, type SessionTransaction, withSessionTransaction } from "./transaction.ts";

/**
 * Builds an update that makes steps pending. It keeps their run IDs, so that the next epoch can stop their commands.
 */
function buildStepReset({ db, session }: SessionTransaction) {
  return db
    .updateTable("steps")
    .set({ state: "pending", exit_code: null, started_at: null, ended_at: null })
    .where("session_id", "=", session.id);
}

async function startNextEpoch(transaction: SessionTransaction, phase: "queued" | "initializing"): Promise<void> {
  await transaction.updateSession({
    phase,
    round: transaction.session.round + 1,
    error: null,
    halted_at: null,
    ready_at: null,
    build_id: null,
  });
  await transaction.emitEvents(buildRunningEvent(phase));
  await transaction.notifyWorkflow();
}

/**
 * Ends the session's sandbox and queues the session for a new one.
 *
 * @param operationsToRepeat If given, only the steps with these operations run again. By default all steps do.
 */
export async function recreateSandbox(
  transaction: SessionTransaction,
  operationsToRepeat?: OperationName[],
): Promise<void> {
  await transaction.updateSandbox({ ended: 1 });
  await markProcessesLost(transaction.db, transaction.session.id);
  const stepReset = buildStepReset(transaction).set({ ticket: null });
  await (operationsToRepeat ? stepReset.where("operation", "in", operationsToRepeat) : stepReset).execute();
  const { purpose, host_id } = transaction.session;
  await transaction.updateSession({
    sandbox_id: null,
    host_id: purpose === "session" ? null : host_id,
    cache: null,
    drain_at: null,
  });
  await startNextEpoch(transaction, "queued");
}

/** Continues setup in the session's existing sandbox. */
async function resumeSetup(transaction: SessionTransaction, sandbox: SandboxRow | undefined): Promise<void> {
  await buildStepReset(transaction).where("operation", "=", "applyNetworkPolicy").execute();
  // A sandbox without a container has no state that could have been lost, and does not need to be reopened.
  if (sandbox?.container_id === null) await transaction.updateSandbox({ loss: null });
  if (sandbox?.loss === "sandbox_restarted") {
    // The restart killed the services. The caller's decision to continue counts as a request to start them again.
    await buildStepReset(transaction)
      .where("operation", "=", "startService")
      .where("state", "=", "succeeded")
      .execute();
  }
  await startNextEpoch(transaction, "initializing");
}

/** Applies a caller's decision to a failed or uncertain session: `retry`, `skip`, `recreate` or `fail`. */
export function resolveSession(
  store: Store,
  sessionId: string,
  request: ResolveRequest,
  resolvedBy: string,
): Promise<SessionRow> {
  return withSessionTransaction(store, sessionId, async (transaction) => {
    const { db, session } = transaction;
    const { phase } = session;
    const error = session.error && sessionErrorFormat.parse(session.error);
    const step = error?.step_id ? await findStep(db, sessionId, error.step_id) : undefined;
    const sandbox = await transaction.findSandbox();
    const host = sandbox && (await findHost(db, sandbox.host_id));
    assertResolvable(request, { phase, step, loss: sandbox?.loss ?? null, isHostOnline: host?.online ?? false });

    const { action } = request;
    await transaction.emitEvents({
      type: "session.resolved",
      action,
      step_id: step?.id ?? null,
      attempt: step?.attempt ?? null,
      resolved_by: resolvedBy,
    });
    if (action === "recreate") {
      await recreateSandbox(transaction);
    } else if (action !== "fail") {
      if (action === "skip" && step) await endAttempt(transaction, step, "skipped", step.exit_code);
      if (action === "retry" && step) await buildStepReset(transaction).where("id", "=", step.id).execute();
      await resumeSetup(transaction, sandbox);
    } else if (phase === "uncertain" && error) {
      await transaction.updateSession({ phase: "failed", halted_at: Date.now() });
      await transaction.emitEvents(...buildFailureEvents("failed", error));
      await transaction.notifyWorkflow();
    }
    return transaction.session;
  });
}

/**
 * Handles a sandbox whose host was lost. Its session is queued for another host if none of the caller's commands can
 * have started. Otherwise the session becomes uncertain.
 */
export function handleHostLoss(store: Store, observedSandbox: SandboxRow): Promise<void> {
  return withSessionTransaction(store, observedSandbox.session_id, async (transaction) => {
    const sandbox = await transaction.findSandbox();
    if (sandbox?.id !== observedSandbox.id) return;
    const { purpose, phase } = transaction.session;
    const canMove = purpose === "session" && phase === "initializing" && !sandbox.has_commands && !sandbox.was_ready;
    if (!canMove) return applySandboxLoss(transaction, observedSandbox, new SandboxLostError("host_lost"));
    await transaction.emitEvents({ type: "session.moved", from_host: observedSandbox.host_id });
    await recreateSandbox(transaction);
  });
}
