/** Resolves the user, working directory and environment variables of a command. */

import { applyImageSettings } from "../config/dockerfile.ts";
import { DEFAULT } from "../limits.ts";
import type { Env, ResolvedSpec } from "../plan/spec.ts";
import type { StoredValue } from "../stored/format.ts";
import type { imageInfoFormat } from "../stored/sandbox.ts";
import { applyExportFiles, type ExportFile, isDefaultsFile } from "./env-files.ts";
import { resolvePath } from "./paths.ts";

export const ROOT_USER = "0";

/** The `PATH` for an image that does not set one. */
export const STANDARD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** The metadata of an image, as reported by the engine. */
export type ImageInfo = StoredValue<typeof imageInfoFormat>;

/** The user, working directory and environment layers of one command. `buildCommandEnv` merges the layers. */
export interface ExecContext {
  user: string;
  cwd: string;
  /** The image's variables, with the ENV instructions of `dockerfile_commands` applied. */
  imageEnv: Env;
  /** The spec's variables. */
  env: Env;
  /** The variables of this step or process only. */
  commandEnv: Env;
}

/** A user account inside a sandbox. */
export interface UserAccount {
  uid: number;
  gid: number;
  home: string;
  /** Empty for a UID with no passwd entry. */
  name?: string;
}

/** The settings of one step or process that take precedence over the session's. */
export interface ExecOverrides {
  user?: string | null;
  cwd?: string | null;
  env?: Env | null;
}

const normalizeUser = (user: string) => (user === "" || user === "root" ? ROOT_USER : user);

/** Returns the context of a session's command. `overrides` takes precedence over `spec`, and `spec` over `image`. */
export function buildSessionExecContext(
  spec: ResolvedSpec,
  image: ImageInfo,
  overrides: ExecOverrides = {},
): ExecContext {
  const imageState = applyImageSettings(image, spec.imageSettings);
  const hasWorkdir = spec.imageSettings.some(({ type }) => type === "WORKDIR");
  const sessionCwd = spec.cwd ?? (hasWorkdir ? imageState.workdir : DEFAULT.cwd);
  return {
    user: normalizeUser(overrides.user ?? spec.user ?? imageState.user),
    cwd: resolvePath(sessionCwd, overrides.cwd ?? "."),
    imageEnv: imageState.env,
    env: spec.env,
    commandEnv: overrides.env ?? {},
  };
}

/** Returns the context of a stage step, with the first `settingCount` of `spec.imageSettings` applied. */
export function buildStageExecContext(
  spec: ResolvedSpec,
  image: ImageInfo,
  settingCount = spec.imageSettings.length,
): ExecContext {
  const { user, workdir, env } = applyImageSettings(image, spec.imageSettings.slice(0, settingCount));
  return { user: normalizeUser(user), cwd: workdir, imageEnv: env, env: spec.stageEnv, commandEnv: {} };
}

/**
 * Returns an account's home directory. Replaces the unwritable `/` that the engine gives a UID with no passwd entry.
 */
export function getHomeDirectory({ uid, home }: UserAccount): string {
  if (home !== "/" && home !== "") return home;
  return uid === 0 ? "/root" : `/home/${uid}`;
}

/** Disables interactive prompts, and lets pip install into the system Python: the sandbox already isolates it. */
const NONINTERACTIVE_ENV: Env = {
  DEBIAN_FRONTEND: "noninteractive",
  GIT_TERMINAL_PROMPT: "0",
  PIP_BREAK_SYSTEM_PACKAGES: "1",
  PIP_DISABLE_PIP_VERSION_CHECK: "1",
  PIP_NO_INPUT: "1",
  PIP_ROOT_USER_ACTION: "ignore",
};

/**
 * Returns the complete environment of a command. In increasing order of precedence: built-in defaults, the image,
 * exports of Berth's scripts, the spec, exports of user commands, and the command's own variables.
 *
 * @param exportPathPrefix The path, without an extension, of the command's `$BERTH_ENV` and `$BERTH_PATH` files.
 */
export function buildCommandEnv(
  context: ExecContext,
  account: UserAccount,
  exportFiles: ExportFile[],
  exportPathPrefix: string,
): Env {
  const HOME = context.imageEnv.HOME ?? getHomeDirectory(account);
  const USER = account.name || String(account.uid);
  const imagePath = context.imageEnv.PATH ?? STANDARD_PATH;
  // pip installs a non-root user's executables in ~/.local/bin.
  const PATH = account.uid === 0 ? imagePath : `${HOME}/.local/bin:${imagePath}`;
  const defaultEnv = applyExportFiles(
    { ...NONINTERACTIVE_ENV, USER, LOGNAME: USER, ...context.imageEnv, HOME, PATH },
    exportFiles.filter(isDefaultsFile),
  );
  const sessionEnv = applyExportFiles(
    { ...defaultEnv, ...context.env },
    exportFiles.filter((file) => !isDefaultsFile(file)),
  );
  return {
    ...sessionEnv,
    ...context.commandEnv,
    BERTH_ENV: `${exportPathPrefix}.env`,
    BERTH_PATH: `${exportPathPrefix}.path`,
  };
}
