import { Readable } from "node:stream";
import { ROOT_USER } from "../../core/exec/context.ts";
import { getParentPath } from "../../core/exec/paths.ts";
import type { OperationInputs } from "../../core/plan/spec.ts";
import type { CommandInput } from "../../sandbox/runner/sandbox-shell.ts";
import { loadShellScript } from "../../sandbox/shell-scripts.ts";
import { getRetainedFile, openFileStream } from "../../store/resources/files.ts";
import type { Store } from "../../store/store.ts";
import type { StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";
import { createOwnedDirectory } from "../lifecycle/workspace-directories.ts";

/** Returns the content of an inline or uploaded file as a command's stdin. */
export async function getFileInput(
  store: Store,
  source: OperationInputs["mountFile"]["source"],
): Promise<CommandInput> {
  if ("base64" in source) {
    const bytes = Buffer.from(source.base64, "base64");
    return { size: bytes.length, open: () => Readable.from([bytes]) };
  }
  const file = await getRetainedFile(store, source.fileId);
  return { size: file.size_bytes, open: () => openFileStream(store, file) };
}

/** Writes one file. It uses the run journal, so that a delayed attempt cannot overwrite a later step's changes. */
export const mountFile: StepHandler<"mountFile"> = async (step, { path, mode, source }) => {
  const context = step.buildContext();
  const { owner, resolvePath } = await step.getShell(context.user);
  await createOwnedDirectory(step, owner, getParentPath(path));
  return runStepCommand(step, {
    context: { ...context, user: ROOT_USER, cwd: "/", env: {} },
    shell: "posix",
    script: loadShellScript("mount-file"),
    args: [resolvePath(path), owner, mode.toString(8)],
    stdin: await getFileInput(step.host.store, source),
    idempotent: true,
  });
};
