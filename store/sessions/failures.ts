/** Transitions of a session to the phase `failed` or `uncertain`. */

import { PHASE_BY_FAILURE_CODE, SandboxLostError, SessionFailureError, SupersededError } from "../../core/errors.ts";
import { formatNetworkDenial } from "../../core/network/policy.ts";
import type { EpochInput } from "../../core/protocols/workflow.ts";
import type { SessionError } from "../../core/schemas/responses/sessions.ts";
import { buildFailureEvents } from "../../core/session/events.ts";
import { sessionErrorFormat } from "../../core/stored/session.ts";
import { markProcessesLost } from "../sandboxes/processes.ts";
import type { SandboxRow } from "../sandboxes/sandboxes.ts";
import type { Store } from "../store.ts";
import { listDenialsSince } from "./network-denials.ts";
import { readStepLogTail } from "./step-logs.ts";
import { type Attempt, endAttempt, findStep, type StepRow, selectSteps } from "./steps.ts";
import { type SessionTransaction, withSessionTransaction } from "./transaction.ts";

/** What a failure is attributed to: a whole epoch, or the attempt of a running step or of a started service. */
export type FailureSource = EpochInput | (Attempt & { isStartedService?: true });

/** Separates an error's cause from its list of denials. Stored messages contain it, so it must not change. */
const DENIALS_SEPARATOR = "; the network policy denied ";

const hasFailed = ({ session }: SessionTransaction) => session.phase === "failed" || session.phase === "uncertain";

const findRunningStep = ({ db, session }: SessionTransaction) =>
  selectSteps(db, session.id).where("state", "=", "running").executeTakeFirst();

/**
 * Returns the step of `source`, or undefined if `source` is a whole epoch. Throws `SupersededError` if `source` is
 * stale, and so can no longer fail the session.
 */
export async function findFailingStep(
  transaction: SessionTransaction,
  source: FailureSource,
): Promise<StepRow | undefined> {
  transaction.assertEpochAndPhase(source, "initializing", "ready", "failed", "uncertain");
  if (!("stepId" in source)) return undefined;
  const step = await findStep(transaction.db, source.sessionId, source.stepId);
  const expectedState = source.isStartedService ? "succeeded" : "running";
  if (step?.state !== expectedState || step.attempt !== source.attempt) throw new SupersededError();
  return step;
}

/**
 * The inverse of `buildSessionError`: recovers a failure by removing the step name and the denials from its message.
 */
export function parseSessionFailure({ code, message, step_name, exit_code }: SessionError): SessionFailureError {
  const prefixLength = step_name === null ? 0 : `${step_name}: `.length;
  const [cause = ""] = message.slice(prefixLength).split(DENIALS_SEPARATOR);
  return new SessionFailureError(code, cause, exit_code);
}

async function buildSessionError(
  { db, session }: SessionTransaction,
  failure: SessionFailureError,
  step: StepRow | undefined,
): Promise<SessionError> {
  const denials = step ? await listDenialsSince(db, session.id, step.started_at ?? 0) : [];
  const denialsSuffix = denials.length > 0 ? DENIALS_SEPARATOR + denials.map(formatNetworkDenial).join(", ") : "";
  return {
    code: failure.code,
    message: step ? `${step.name}: ${failure.message}${denialsSuffix}` : failure.message,
    step_id: step?.id ?? null,
    step_name: step?.name ?? null,
    exit_code: failure.exitCode,
    output: step ? await readStepLogTail(db, session.id, step.id, step.attempt) : "",
    denials,
  };
}

async function markSandboxLost(transaction: SessionTransaction, { code }: SandboxLostError): Promise<void> {
  await transaction.updateSandbox({ loss: code });
  // A host that has only stopped sending heartbeats may still be running the processes.
  if (code !== "host_lost") await markProcessesLost(transaction.db, transaction.session.id);
}

async function applyFailure(
  transaction: SessionTransaction,
  failure: SessionFailureError,
  step: StepRow | undefined,
): Promise<void> {
  const phase = PHASE_BY_FAILURE_CODE[failure.code];
  const error = await buildSessionError(transaction, failure, step);
  if (step) await endAttempt(transaction, step, phase, failure.exitCode);
  if (failure instanceof SandboxLostError) await markSandboxLost(transaction, failure);
  await transaction.setNetworkPolicy({ type: "none" });
  await transaction.updateSession({
    phase,
    error: sessionErrorFormat.stringify(error),
    halted_at: Date.now(),
    claim: null,
  });
  await transaction.emitEvents(...buildFailureEvents(phase, error));
  await transaction.notifyWorkflow();
}

/**
 * Moves a session to the phase of `failure`, and disables its network. A session that has already failed keeps its
 * first error; only the outcome of a step that was still running is recorded.
 */
export function failSession(store: Store, source: FailureSource, failure: SessionFailureError): Promise<void> {
  return withSessionTransaction(store, source.sessionId, async (transaction) => {
    const sourceStep = await findFailingStep(transaction, source);
    const step = failure instanceof SandboxLostError ? await findRunningStep(transaction) : sourceStep;
    if (!hasFailed(transaction)) {
      await applyFailure(transaction, failure, step);
    } else if (step?.state === "running") {
      await endAttempt(transaction, step, PHASE_BY_FAILURE_CODE[failure.code], failure.exitCode);
    }
  });
}

/**
 * Records that a sandbox was lost, and fails its session if it has not failed already.
 *
 * @param observedSandbox The row against which the loss was detected. If it has changed since, the loss is ignored.
 */
export async function applySandboxLoss(
  transaction: SessionTransaction,
  observedSandbox: SandboxRow,
  loss: SandboxLostError,
): Promise<void> {
  const sandbox = await transaction.findSandbox();
  const isUnchanged =
    sandbox?.id === observedSandbox.id &&
    sandbox.started_at === observedSandbox.started_at &&
    sandbox.loss === observedSandbox.loss;
  if (!isUnchanged) return;
  // If a caller has chosen to continue after an earlier loss, the worker that reopens the sandbox checks it again.
  const isReopening = sandbox.loss !== null && loss.code !== "host_lost";
  if (hasFailed(transaction) || isReopening) await markSandboxLost(transaction, loss);
  else await applyFailure(transaction, loss, await findRunningStep(transaction));
}

/** Runs `applySandboxLoss` in its own transaction. */
export function recordSandboxLoss(store: Store, observedSandbox: SandboxRow, loss: SandboxLostError): Promise<void> {
  return withSessionTransaction(store, observedSandbox.session_id, (transaction) =>
    applySandboxLoss(transaction, observedSandbox, loss),
  );
}
