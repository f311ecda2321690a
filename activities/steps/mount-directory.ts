import { SessionFailureError } from "../../core/errors.ts";
import type { StepHandler } from "../execution/active-step.ts";

/** Checks that the session's user can access a host directory. The engine mounted it when it created the container. */
export const mountDirectory: StepHandler<"mountDirectory"> = async (step, { path }) => {
  const shell = await step.getShell(step.buildContext().user);
  if (await shell.testCommand("cd", path)) return undefined;
  throw new SessionFailureError(
    "command_failed",
    `user ${shell.owner} cannot access the host directory mounted at ${path}; Berth never changes its owner or mode`,
  );
};
