/** Removes credentials from git configuration files before they are uploaded. */
import { readFileSync } from "node:fs";
import { sep } from "node:path";

const GIT_CONFIG_PATH_PATTERN = /(^|\/)\.git\/((modules|worktrees)\/.*\/)?config(\.worktree)?$/;

/**
 * Removes URL credentials, extra headers, passwords and credential helpers. A CI checkout stores its token in these.
 */
export const stripGitCredentials = (config: string) =>
  config.replace(/^[ \t]*(extraheader|helper|password)[ \t]*=.*\n?/gim, "").replace(/(https?:\/\/)[^/\s"]*@/gi, "$1");

/** Returns true for the configuration file of a repository, submodule or worktree. */
export const isGitConfig = (path: string) => GIT_CONFIG_PATH_PATTERN.test(path.replaceAll(sep, "/"));

/** Reads a whole file. If it is a git configuration file, its credentials are removed. */
export const readFileForUpload = (path: string) =>
  isGitConfig(path) ? Buffer.from(stripGitCredentials(readFileSync(path, "latin1")), "latin1") : readFileSync(path);
