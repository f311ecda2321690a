/**
 * Maps `containerEnv` and `remoteEnv`. Every process in a session is "remote" in the specification's terms, so it gets
 * both.
 */
import { createValidationError } from "../../core/errors.ts";
import type { Env } from "../../core/plan/spec.ts";
import { UNEXPANDED_PATH_PATTERN } from "../../core/schemas/fields.ts";
import type { DevContainerSettings } from "./schema.ts";
import type { VariableExpander } from "./variables.ts";

/** The characters that a Dockerfile `ENV` instruction cannot contain. */
const CONTROL_CHARACTER_PATTERN = /[\p{Cc}\p{Zl}\p{Zp}]/u;

/** Merges `field` of all layers, with later layers taking precedence, and expands the variables in its values. */
function mergeEnvLayers(
  layers: DevContainerSettings[],
  field: "containerEnv" | "remoteEnv",
  expander: VariableExpander,
  containerEnv?: Env,
): Env {
  const templates: Record<string, string | null> = Object.assign({}, ...layers.map((layer) => layer[field]));
  const entries = Object.entries(templates).flatMap(([name, template]) => {
    // `null` unsets a variable. A variable of the container cannot be unset, so it is set to an empty string.
    if (template === null) return containerEnv && name in containerEnv ? [[name, ""]] : [];
    const value = expander.expandVariables(template, `${field}.${name}`, containerEnv);
    if (name === "PATH" && UNEXPANDED_PATH_PATTERN.test(value))
      throw createValidationError(`${field}.PATH`, `does not expand $PATH; use \${containerEnv:PATH} in remoteEnv`);
    return [[name, value]];
  });
  return Object.fromEntries(entries);
}

/**
 * Splits a dev container's variables between `config.env` and `ENV` instructions. Logs mask the values of `config.env`,
 * so it gets only the values that may be secret, or that an `ENV` instruction cannot represent.
 */
export function buildDevContainerEnv(layers: DevContainerSettings[], imageEnv: Env, expander: VariableExpander) {
  const declaredEnv = mergeEnvLayers(layers, "containerEnv", expander);
  const containerEnv = { ...imageEnv, ...declaredEnv };
  const remoteEnv = mergeEnvLayers(layers, "remoteEnv", expander, containerEnv);
  const { confidential = [], plain = [] } = Object.groupBy(
    Object.entries({ ...declaredEnv, ...remoteEnv }),
    ([, value]) =>
      expander.findLocalValues(value).length > 0 || CONTROL_CHARACTER_PATTERN.test(value) ? "confidential" : "plain",
  );
  const env = Object.fromEntries(confidential);
  return {
    /** The values of `${containerEnv:NAME}`. */
    containerEnv,
    /** The variables that `userEnvProbe` must not override. */
    protectedNames: Object.keys({ ...remoteEnv, ...env }),
    env,
    dockerfileCommands: plain.map(([name, value]) => `ENV ${name}="${value.replace(/["$\\]/g, "\\$&")}"`),
  };
}
