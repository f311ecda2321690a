/** Expands the variables of a devcontainer.json, such as `${localEnv:NAME:DEFAULT}`. */
import { posix } from "node:path";
import { createValidationError } from "../../core/errors.ts";

type VariableValues = Record<string, string | undefined>;

/** The values that come from the machine on which `berth` runs. */
export interface LocalMachine {
  env: VariableValues;
  /** The absolute path of the project directory. */
  directory: string;
  directoryName: string;
  /** Stable across runs of the same file. */
  devContainerId: string;
}

/** Matches `${KIND}`, `${KIND:NAME}` and `${KIND:NAME:DEFAULT}`. */
const VARIABLE_PATTERN = /\$\{(\w+)(?::([^:}]*)(?::([^}]*))?)?\}/g;

const getOwnValue = (values: VariableValues, name: string) => (Object.hasOwn(values, name) ? values[name] : undefined);

const isLocalEnvKind = (kind?: string) => kind === "localEnv" || kind === "env";

/** Returns the local environment variables that any string in `value` references. */
function listLocalEnvNames(value: unknown): string[] {
  if (typeof value !== "string") return Object.values(value ?? {}).flatMap(listLocalEnvNames);
  return [...value.matchAll(VARIABLE_PATTERN)].flatMap(([, kind, name]) => (isLocalEnvKind(kind) && name) || []);
}

/** Expands variables, and records which values came from the local environment and may therefore be secret. */
export class VariableExpander {
  /** The local variables that are set and that only the image's label references. They are treated as unset. */
  readonly withheldNames = new Set<string>();
  /** The value of `${containerWorkspaceFolder}`. */
  workspaceFolder = "";
  readonly #local: LocalMachine;
  readonly #allowedNames: Set<string>;
  readonly #localValues = new Set<string>();

  /** Reads only the local variables that `file` references, because the user does not see the image's label. */
  constructor(local: LocalMachine, file: object) {
    this.#local = local;
    this.#allowedNames = new Set(listLocalEnvNames(file));
  }

  /**
   * Expands `text` in one pass, so a substituted value is never expanded again. An unknown `${…}` is left for the
   * shell. Without `containerEnv`, a reference to it is a validation error for `field`.
   */
  expandVariables(text: string, field: string, containerEnv?: VariableValues): string {
    const { env, directory, directoryName, devContainerId } = this.#local;
    const builtInValues: VariableValues = {
      localWorkspaceFolder: directory,
      localWorkspaceFolderBasename: directoryName,
      containerWorkspaceFolder: this.workspaceFolder,
      containerWorkspaceFolderBasename: posix.basename(this.workspaceFolder),
      devcontainerId: devContainerId,
    };
    return text.replace(VARIABLE_PATTERN, (match, kind: string, name: string | undefined, defaultValue = "") => {
      if (name === undefined) return getOwnValue(builtInValues, kind) ?? match;
      if (kind === "containerEnv") {
        if (containerEnv) return getOwnValue(containerEnv, name) ?? defaultValue;
        throw createValidationError(
          field,
          `cannot use \${containerEnv:…}, which is available only in remoteEnv and commands`,
        );
      }
      if (!isLocalEnvKind(kind)) return match;
      const value = getOwnValue(env, name);
      if (value !== undefined && !this.#allowedNames.has(name)) {
        this.withheldNames.add(name);
        return defaultValue;
      }
      if (value) this.#localValues.add(value);
      return value ?? defaultValue;
    });
  }

  /** Returns the local environment values, among those expanded so far, that `text` contains. */
  findLocalValues(text: string): string[] {
    return [...this.#localValues].filter((value) => text.includes(value));
  }
}
