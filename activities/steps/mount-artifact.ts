import { loadShellScript } from "../../sandbox/shell-scripts.ts";
import type { StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";
import { createOwnedDirectory } from "../lifecycle/workspace-directories.ts";
import { getFileInput } from "./mount-file.ts";

/** Extracts an artifact into `path` as the session's user, who therefore owns its files. */
export const mountArtifact: StepHandler<"mountArtifact"> = async (step, { path, fileId }) => {
  const context = { ...step.buildContext(), cwd: "/", env: {} };
  const { owner, resolvePath } = await step.getShell(context.user);
  await createOwnedDirectory(step, owner, path);
  const stdin = await getFileInput(step.host.store, { fileId });
  return runStepCommand(step, {
    context,
    shell: "posix",
    script: loadShellScript("extract-artifact"),
    args: [resolvePath(path)],
    stdin,
    idempotent: true,
  });
};
