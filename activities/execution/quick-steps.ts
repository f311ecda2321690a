import { MAX, MiB } from "../../core/limits.ts";
import type { StepInput, StepProgress } from "../../core/protocols/workflow.ts";
import { FINISHED_STEP_STATES } from "../../core/session/phases.ts";
import { withTimeout } from "../../platform/async/timers.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { readSpec, readStepInput } from "../../store/sessions/specs.ts";
import { beginStep, listStepsAfter, type StepRow } from "../../store/sessions/steps.ts";
import { type SessionRow, type SessionTransaction, withSessionTransaction } from "../../store/sessions/transaction.ts";
import type { HostContext } from "../host-context.ts";
import { ActiveStep } from "./active-step.ts";
import { executeStep, type StepSuccess } from "./execute-step.ts";

const QUICK_STEP_TIMEOUT_MS = 1000;
/** No further step begins after this duration. */
const MAX_BATCH_DURATION_MS = 3000;
const MAX_BATCH_STEPS = 200;

const isUnfinishedStep = ({ state }: StepRow) => !FINISHED_STEP_STATES.includes(state);

/**
 * Returns true for steps that are unsafe or expensive to abort: `mountArtifact`, `startService`, and `mountFile` over 1
 * MiB.
 */
async function requiresOwnActivity(
  { store }: HostContext,
  session: SessionRow,
  { id, operation }: StepRow,
): Promise<boolean> {
  if (operation === "mountFile") return (await readStepInput(store, session, id, "mountFile")).size > MiB;
  return operation === "mountArtifact" || operation === "startService";
}

/**
 * Creates the run of a `runCommand` step before the step begins, so that one transaction records both. This is safe
 * because no worker starts a run whose ID is not in the store.
 */
async function createRunInAdvance(previousStep: ActiveStep, nextStep: StepRow) {
  if (nextStep.operation !== "runCommand" || nextStep.stage_key || !previousStep.sandbox.container_id) return undefined;
  const input = await readStepInput(previousStep.host.store, previousStep.session, nextStep.id, "runCommand");
  const { user } = previousStep.buildContext(input);
  const shell = await previousStep.getShell(user);
  const run = await shell.createRun(input.script);
  return { name: run.id, user };
}

/** Reads which steps directly after `input.stepId` have finished, and whether the epoch has ended. */
async function readStepProgress({ store }: HostContext, input: StepInput): Promise<StepProgress> {
  const session = await findSession(store, input.sessionId);
  const steps = await listStepsAfter(store.db, input.sessionId, input.stepId, MAX_BATCH_STEPS);
  const firstUnfinishedIndex = steps.findIndex(isUnfinishedStep);
  return {
    finished: steps.slice(0, firstUnfinishedIndex < 0 ? undefined : firstUnfinishedIndex).map(({ id }) => id),
    isOver: session?.round !== input.round || session.phase === "terminated",
  };
}

/**
 * Executes the steps after `input.stepId` in the current activity, because scheduling an activity takes longer than a
 * quick step does.
 *
 * Only successes are recorded. If a step fails or exceeds `QUICK_STEP_TIMEOUT_MS`, this function detaches from it and
 * returns. The step's own activity then attaches to the same attempt, as it would after a worker crash.
 */
export async function runQuickSteps(host: HostContext, input: StepInput, signal: AbortSignal): Promise<StepProgress> {
  const { store } = host;
  const { sessionId, stepId } = input;
  let deadline = Date.now() + MAX_BATCH_DURATION_MS;
  const session = await findSession(store, sessionId);
  if (session?.round !== input.round || session.phase === "terminated") return { finished: [], isOver: true };
  const steps = await listStepsAfter(store.db, sessionId, stepId, MAX_BATCH_STEPS);
  const logDeferral = (err: unknown) => host.log.debug({ sessionId, err }, "deferred a step to its own activity");
  let uncommittedSuccess: StepSuccess | undefined;
  try {
    const spec = await readSpec(store, session);
    for (const step of steps.filter(isUnfinishedStep)) {
      if (signal.aborted || Date.now() > deadline || (await requiresOwnActivity(host, session, step))) break;
      const runId = uncommittedSuccess && (await createRunInAdvance(uncommittedSuccess.step, step));
      const recordStart = (transaction: SessionTransaction) =>
        beginStep(transaction, { ...input, stepId: step.id }, runId);
      const startedStep = await (uncommittedSuccess
        ? uncommittedSuccess.commit(recordStart)
        : withSessionTransaction(store, sessionId, recordStart));
      uncommittedSuccess = undefined;
      if (!startedStep) continue;
      // An aborted `saveStage` would have to restart from the beginning.
      const timeoutMs = step.operation === "saveStage" ? MAX.timeoutSeconds * 1000 : QUICK_STEP_TIMEOUT_MS;
      const success = await withTimeout(timeoutMs, signal, (stepSignal) =>
        executeStep(new ActiveStep(host, startedStep, spec, stepSignal)),
      );
      // Container start-up time does not predict the duration of the following steps.
      if (step.operation === "createContainer") deadline = Date.now() + MAX_BATCH_DURATION_MS;
      // `onSuccess` may end the epoch. Beginning the next step would then throw, and roll back a shared transaction.
      if (success.step.onSuccess) await success.commit();
      else uncommittedSuccess = success;
    }
  } catch (error) {
    logDeferral(error);
  }
  await uncommittedSuccess?.commit().catch(logDeferral);
  return readStepProgress(host, input);
}
