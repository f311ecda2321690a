/** The state of a session's steps. Each write identifies its attempt, so a stale or duplicate write has no effect. */

import type { Updateable } from "kysely";
import { SupersededError } from "../../core/errors.ts";
import { isUserCommandStep } from "../../core/plan/spec.ts";
import type { EpochInput, StepInput } from "../../core/protocols/workflow.ts";
import type { SessionEventBody } from "../../core/schemas/responses/events.ts";
import type { Step } from "../../core/schemas/responses/sessions.ts";
import { READY_EVENT } from "../../core/session/events.ts";
import { FINISHED_STEP_STATES, type Phase, type StepState } from "../../core/session/phases.ts";
import { type RunId, runIdFormat } from "../../core/stored/sandbox.ts";
import { formatOptionalTimestamp } from "../../core/timestamps.ts";
import type { Database, Row, Tables } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { type SessionRow, type SessionTransaction, withSessionTransaction } from "./transaction.ts";

export type StepRow = Row<"steps">;

/** Identifies one attempt of one step. */
export interface AttemptId {
  sessionId: string;
  stepId: string;
  attempt: number;
}

/** An attempt, with the epoch in which it runs. */
export type Attempt = AttemptId & EpochInput;

/** A running step, with its session and its sandbox. */
export interface StartedStep {
  session: SessionRow;
  step: StepRow;
  sandbox: Row<"sandboxes">;
}

/** Converts a step's row to its representation in responses and events. */
export function toStepResponse({ id, kind, name, state, exit_code, attempt, started_at, ended_at }: StepRow): Step {
  const times = { started_at: formatOptionalTimestamp(started_at), ended_at: formatOptionalTimestamp(ended_at) };
  return { id, kind, name, state, exit_code, attempt, ...times };
}

/** Selects a session's steps in plan order. */
export function selectSteps(db: Database, sessionId: string) {
  return db.selectFrom("steps").selectAll().where("session_id", "=", sessionId).orderBy("position");
}

export function findStep(db: Database, sessionId: string, stepId: string): Promise<StepRow | undefined> {
  return selectSteps(db, sessionId).where("id", "=", stepId).executeTakeFirst();
}

/** Returns up to `limit` steps that follow the step `stepId` in the plan. */
export function listStepsAfter(db: Database, sessionId: string, stepId: string, limit: number): Promise<StepRow[]> {
  const position = db
    .selectFrom("steps")
    .select("position")
    .where("session_id", "=", sessionId)
    .where("id", "=", stepId);
  return selectSteps(db, sessionId).where("position", ">", position).limit(limit).execute();
}

/** Returns the background steps that have started successfully, and whose commands must therefore keep running. */
export function listStartedServices(db: Database, sessionId: string): Promise<StepRow[]> {
  return selectSteps(db, sessionId).where("operation", "=", "startService").where("state", "=", "succeeded").execute();
}

/** Returns the steps of a session's cached stage. It omits `saveStage` steps, which repeat the key of another step. */
export function listStageSteps(db: Database, sessionId: string): Promise<(StepRow & { stage_key: string })[]> {
  return selectSteps(db, sessionId)
    .where("stage_key", "is not", null)
    .where("operation", "!=", "saveStage")
    .$narrowType<{ stage_key: string }>()
    .execute();
}

function updateStep(
  transaction: SessionTransaction,
  step: StepRow,
  values: Updateable<Tables["steps"]>,
): Promise<StepRow> {
  return transaction.db
    .updateTable("steps")
    .set(values)
    .where("session_id", "=", step.session_id)
    .where("id", "=", step.id)
    .returningAll()
    .executeTakeFirstOrThrow();
}

async function startAttempt(transaction: SessionTransaction, step: StepRow, runId?: RunId): Promise<StepRow> {
  const attempt = step.attempt + 1;
  const startedStep = await updateStep(transaction, step, {
    state: "running",
    attempt,
    first_attempt: step.state === "pending" ? attempt : step.first_attempt,
    ticket: runId ? runIdFormat.stringify(runId) : null,
    log_offset: 0,
    exit_code: null,
    started_at: Date.now(),
    ended_at: null,
  });
  await transaction.emitEvents({ type: "session.step_started", step: toStepResponse(startedStep) });
  return startedStep;
}

/** Records the outcome of a step's current attempt, and emits `session.step_ended`. */
export async function endAttempt(
  transaction: SessionTransaction,
  step: StepRow,
  state: StepState,
  exitCode: number | null,
): Promise<StepRow> {
  const endedStep = await updateStep(transaction, step, { state, exit_code: exitCode, ended_at: Date.now() });
  await transaction.emitEvents({ type: "session.step_ended", step: toStepResponse(endedStep) });
  return endedStep;
}

/**
 * Returns the step of `attempt`. Throws `SupersededError` unless that attempt is running and the session is in one of
 * `phases`.
 */
async function getRunningStep(transaction: SessionTransaction, attempt: Attempt, ...phases: Phase[]): Promise<StepRow> {
  transaction.assertEpochAndPhase(attempt, ...phases);
  const step = await findStep(transaction.db, attempt.sessionId, attempt.stepId);
  if (step?.state !== "running" || step.attempt !== attempt.attempt) throw new SupersededError();
  return step;
}

/**
 * Like `withSessionTransaction`, but throws `SupersededError` unless the session is initializing and `attempt` is
 * running.
 */
export function withStepTransaction<Result>(
  store: Store,
  attempt: Attempt,
  callback: (transaction: SessionTransaction, step: StepRow) => Promise<Result>,
): Promise<Result> {
  return withSessionTransaction(store, attempt.sessionId, async (transaction) =>
    callback(transaction, await getRunningStep(transaction, attempt, "initializing")),
  );
}

/**
 * Starts a pending step, or resumes its current attempt. Returns undefined if the step has already finished.
 *
 * @param runId Recorded for a new attempt, which saves the separate transaction of `recordRunId`.
 */
export async function beginStep(
  transaction: SessionTransaction,
  input: StepInput,
  runId?: RunId,
): Promise<StartedStep | undefined> {
  const step = await findStep(transaction.db, input.sessionId, input.stepId);
  if (step && FINISHED_STEP_STATES.includes(step.state)) return undefined;
  transaction.assertEpochAndPhase(input, "initializing");
  const sandbox = await transaction.findSandbox();
  if (!step || !sandbox) throw new SupersededError();
  const { session } = transaction;
  if (step.state === "pending") {
    if (runId && !sandbox.has_commands) await transaction.updateSandbox({ has_commands: 1 });
    return { session, sandbox, step: await startAttempt(transaction, step, runId) };
  }
  // The step may have failed after the session had already failed for another reason. No caller has requested a retry
  // of it, so its attempt is resumed: that reads the same outcome, which now fails the session.
  return { session, sandbox, step: await updateStep(transaction, step, { state: "running", ended_at: null }) };
}

/**
 * Records `runId` for an attempt that has none yet. Returns the attempt's run ID, which is the first that was recorded.
 */
export function recordRunId(store: Store, attempt: Attempt, runId: RunId): Promise<RunId> {
  return withStepTransaction(store, attempt, async (transaction, step) => {
    if (step.ticket) return runIdFormat.parse(step.ticket);
    await updateStep(transaction, step, { ticket: runIdFormat.stringify(runId) });
    if (isUserCommandStep(step)) await transaction.updateSandbox({ has_commands: 1 });
    return runId;
  });
}

/** Ends `attempt` as failed, or as uncertain if `exitCode` is null, and starts the step's next attempt. */
export function retryStep(store: Store, attempt: Attempt, exitCode: number | null): Promise<StepRow> {
  return withStepTransaction(store, attempt, async (transaction, step) => {
    const endedStep = await endAttempt(transaction, step, exitCode === null ? "uncertain" : "failed", exitCode);
    return startAttempt(transaction, endedStep);
  });
}

/** Records that `attempt` succeeded. For the last step, it also makes the session ready in the same transaction. */
export async function finishStep(
  transaction: SessionTransaction,
  attempt: Attempt,
  exitCode: number | null,
): Promise<void> {
  // A service's exit fails the session immediately, while a later step may still be running.
  const step = await getRunningStep(transaction, attempt, "initializing", "failed", "uncertain");
  await endAttempt(transaction, step, "succeeded", exitCode);
  if (step.operation !== "applyNetworkPolicy") return;
  transaction.assertEpochAndPhase(attempt, "initializing");
  const unfinishedStep = await selectSteps(transaction.db, attempt.sessionId)
    .where("state", "not in", FINISHED_STEP_STATES)
    .executeTakeFirst();
  if (unfinishedStep) {
    throw new Error(
      `session ${attempt.sessionId} cannot be ready while step ${unfinishedStep.id} is ${unfinishedStep.state}`,
    );
  }
  await transaction.updateSession({ phase: "ready", ready_at: Date.now(), last_active_at: Date.now() });
  await transaction.updateSandbox({ was_ready: 1 });
  await transaction.emitEvents(READY_EVENT);
}

/** Marks the pending steps with these `stageKeys` as cached, and emits their events in plan order. */
export async function markStepsCached(transaction: SessionTransaction, stageKeys: string[]): Promise<void> {
  const steps = await transaction.db
    .updateTable("steps")
    .set({ state: "cached", ended_at: Date.now() })
    .where("session_id", "=", transaction.session.id)
    .where("state", "=", "pending")
    .where("stage_key", "in", stageKeys)
    .returningAll()
    .execute();
  const events = steps
    .toSorted((a, b) => a.position - b.position)
    .map((step): SessionEventBody => ({ type: "session.step_ended", step: toStepResponse(step) }));
  if (events.length > 0) await transaction.emitEvents(...events);
}
