import type { StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";

/** Runs one of the caller's setup commands. */
export const runCommand: StepHandler<"runCommand"> = (step, input) => {
  const { script, timeoutSeconds, idempotent, retries } = input;
  const context = step.buildContext(input);
  return runStepCommand(step, { context, shell: "strict", script, timeoutSeconds, idempotent, retries });
};
