/** Locates a devcontainer.json and its project directory. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ApiError } from "../../core/errors.ts";

const DIRECTORY_NAME = ".devcontainer";
const FILE_NAME = "devcontainer.json";

const isDirectory = (path: string) => statSync(path, { throwIfNoEntry: false })?.isDirectory();

/**
 * Returns `path` if it is a dev container file, and undefined if it is any other file. If `path` is a directory,
 * returns the dev container file in it, and throws if there is none or the choice is ambiguous.
 */
export function findDevContainerFile(path: string): string | undefined {
  if (!isDirectory(path)) return /devcontainer\.jsonc?$/i.test(path) ? path : undefined;
  const configDirectory = join(path, DIRECTORY_NAME);
  const defaultPaths = [join(configDirectory, FILE_NAME), join(path, `.${FILE_NAME}`), join(path, FILE_NAME)];
  const defaultPath = defaultPaths.find(existsSync);
  if (defaultPath) return defaultPath;
  const subdirectories = isDirectory(configDirectory) ? readdirSync(configDirectory).sort() : [];
  const matches = subdirectories.map((name) => join(configDirectory, name, FILE_NAME)).filter(existsSync);
  if (matches.length === 1) return matches[0];
  const cause =
    matches.length > 1
      ? `has several dev containers; specify one of: ${matches.join(", ")}`
      : `has neither ${DIRECTORY_NAME}/${FILE_NAME} nor .${FILE_NAME}. To use a session file, pass its path.`;
  throw new ApiError("invalid_request", `${resolve(path)} ${cause}`);
}

/**
 * Returns the parent of the `.devcontainer` directory that contains `filePath` or, if there is none, the file's
 * directory.
 */
export function getProjectDirectory(filePath: string): string {
  const directory = dirname(resolve(filePath));
  const configDirectory = [directory, dirname(directory)].find((path) => basename(path) === DIRECTORY_NAME);
  return configDirectory ? dirname(configDirectory) : directory;
}
