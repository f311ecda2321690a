import { getHomeDirectory, ROOT_USER } from "../../core/exec/context.ts";
import { BERTH_DIR, getParentPath, isPathWithin } from "../../core/exec/paths.ts";
import { DEFAULT } from "../../core/limits.ts";
import type { ActiveStep } from "../execution/active-step.ts";

const listHostMountPaths = ({ spec }: ActiveStep) => spec.directories.map(({ mountPath }) => mountPath);

/** Creates `path` and its missing parents. `owner` (`uid:gid`) owns each directory that is created. */
export async function createOwnedDirectory(step: ActiveStep, owner: string, path: string): Promise<void> {
  const rootShell = await step.getShell(ROOT_USER);
  await rootShell.runOrThrow(
    `create directory ${path}`,
    "berth_create_directory",
    owner,
    rootShell.resolvePath(path),
    ...listHostMountPaths(step),
  );
}

/** Changes the owner of `path`, not recursively. A directory that is mounted from the host is never changed. */
export async function chownDirectory(step: ActiveStep, owner: string, path: string): Promise<void> {
  const rootShell = await step.getShell(ROOT_USER);
  await rootShell.runOrThrow(
    `change the owner of directory ${path}`,
    "berth_chown_directory",
    owner,
    rootShell.resolvePath(path),
    ...listHostMountPaths(step),
  );
}

/** Marks the workspace as prepared. A cached stage includes the file, so its steps' changes are not overwritten. */
const PREPARED_MARKER_PATH = `${BERTH_DIR}/prepared`;

/** Creates the working directory and the home directory of the session's user. */
export async function prepareWorkspace(step: ActiveStep): Promise<void> {
  const { user, cwd } = step.buildContext();
  const [rootShell, { owner, account }] = await Promise.all([step.getShell(ROOT_USER), step.getShell(user)]);
  if (!(await rootShell.testCommand("test", "-e", rootShell.resolvePath(PREPARED_MARKER_PATH)))) {
    await createOwnedDirectory(step, owner, cwd);
    await Promise.all([
      cwd === DEFAULT.cwd && chownDirectory(step, owner, cwd),
      getHomeDirectory(account) !== "/nonexistent" && createOwnedDirectory(step, owner, getHomeDirectory(account)),
    ]);
    await rootShell.runOrThrow(
      `create ${PREPARED_MARKER_PATH}`,
      "berth_create_empty_file",
      rootShell.resolvePath(PREPARED_MARKER_PATH),
    );
  }
  // The engine creates the parent directories of a host mount with root as their owner.
  for (const mountPath of cwd === "/" ? [] : listHostMountPaths(step)) {
    for (let path = getParentPath(mountPath); isPathWithin(cwd, path); path = getParentPath(path))
      await chownDirectory(step, owner, path);
  }
}
