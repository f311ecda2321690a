import { buildStageExecContext } from "../../core/exec/context.ts";
import type { StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";
import { createOwnedDirectory } from "../lifecycle/workspace-directories.ts";

/** Runs a `RUN` instruction with the `ENV`, `USER` and `WORKDIR` instructions that precede it. */
export const runDockerfileLine: StepHandler<"runDockerfileLine"> = async (step, { program, settings }) => {
  const context = buildStageExecContext(step.spec, step.image, settings);
  await createOwnedDirectory(step, (await step.getShell(context.user)).owner, context.cwd);
  const invocation =
    "argv" in program ? ({ shell: "none", args: program.argv } as const) : ({ shell: "posix", ...program } as const);
  return runStepCommand(step, { context, ...invocation, idempotent: false });
};
