import { SessionFailureError } from "../core/errors.ts";
import type { SandboxActivities, StepInput, StepProgress } from "../core/protocols/workflow.ts";
import { readSpec } from "../store/sessions/specs.ts";
import { beginStep, findStep } from "../store/sessions/steps.ts";
import { withSessionTransaction } from "../store/sessions/transaction.ts";
import { ActiveStep } from "./execution/active-step.ts";
import { executeStep, OPERATION_NAMES } from "./execution/execute-step.ts";
import { withHeartbeat } from "./execution/heartbeat.ts";
import { runQuickSteps } from "./execution/quick-steps.ts";
import { MAX_ATTEMPTS, retryOrFailSession } from "./execution/retry.ts";
import type { HostContext } from "./host-context.ts";
import { removeSessionSandboxes } from "./lifecycle/remove-sandbox.ts";
import { reopenSandbox } from "./lifecycle/reopen-sandbox.ts";

/**
 * Implements the activity of every step. Records the step's start, executes it, and records its success or the
 * session's failure. After a success, it also executes the quick steps that follow.
 */
async function runStepActivity(host: HostContext, input: StepInput): Promise<StepProgress> {
  const { store } = host;
  const { sessionId, stepId } = input;
  await retryOrFailSession(host, async (signal) => {
    const startedStep = await withSessionTransaction(store, sessionId, (transaction) => beginStep(transaction, input));
    if (!startedStep) return undefined;
    const step = new ActiveStep(host, startedStep, await readSpec(store, startedStep.session), signal);
    return {
      get failureSource() {
        return step.attempt;
      },
      execute: async () => (await executeStep(step)).commit(),
      async createExhaustedError(cause) {
        const mayHaveRun = Boolean((await findStep(store.db, sessionId, stepId))?.ticket);
        return new SessionFailureError(
          mayHaveRun ? "outcome_unknown" : "internal_error",
          `step ${stepId} failed after ${MAX_ATTEMPTS} attempts: ${cause}`,
        );
      },
    };
  });
  return withHeartbeat((signal) => runQuickSteps(host, input, signal));
}

/** Creates the activities of one host's task queue. The keys are the activity types in stored histories. */
export function createSandboxActivities(host: HostContext): SandboxActivities {
  // One implementation is registered under every operation's name, so that the history shows the operation.
  const stepActivities = OPERATION_NAMES.map((name) => [name, (input: StepInput) => runStepActivity(host, input)]);
  return {
    ...Object.fromEntries(stepActivities),
    reopenSandbox: (epoch) => reopenSandbox(host, epoch),
    removeSandbox: ({ sessionId }) => withHeartbeat(() => removeSessionSandboxes(host, sessionId)),
  };
}
