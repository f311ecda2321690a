/** Builds the setup steps of a dev container. */
import { quoteShellArgument } from "../../core/exec/shell-quoting.ts";
import { MAX } from "../../core/limits.ts";
import type { Env } from "../../core/plan/spec.ts";
import { buildHookScript, buildKeepAliveScript, unescapeSingleQuotes } from "./hooks.ts";
import { type DevContainerSettings, findLastSetting, LIFECYCLE_HOOK_NAMES } from "./schema.ts";
import type { VariableExpander } from "./variables.ts";

const SHELL_FLAGS_BY_PROBE_TYPE = { interactiveShell: "-ic", loginShell: "-lc", loginInteractiveShell: "-lic" };
const PROBE_TIMEOUT_SECONDS = 60;

interface HookStep {
  name: string;
  command: string;
  env: Env;
  background?: true;
  timeout_seconds?: number;
}

/**
 * Builds the step that makes `owner` the owner of `projectPath`. The project is extracted as that user, and the image
 * may already contain the directory. The step is cached because only cached steps run before resources are mounted.
 */
export function buildChownStep(projectPath: string, owner: string) {
  const quotedOwner = quoteShellArgument(owner);
  const group = owner.includes(":") ? "" : `:"$(id -g ${quotedOwner} 2>/dev/null || echo 0)"`;
  const command = `[ ! -d ${quoteShellArgument(projectPath)} ] || chown -hR ${quotedOwner}${group} ${quoteShellArgument(`${projectPath}/.`)}`;
  return { name: "chown the project directory", command, user: "0", cwd: "/", cache: true, idempotent: true };
}

/** Builds the step that runs `probeScript`, or no step if `userEnvProbe` is `none`. */
export function buildProbeSteps(layers: DevContainerSettings[], probeScript: string, protectedNames: string[]) {
  const probeType = findLastSetting(layers, "userEnvProbe") ?? "loginInteractiveShell";
  if (probeType === "none") return [];
  const command = [
    `export BERTH_SHELL_FLAGS=${SHELL_FLAGS_BY_PROBE_TYPE[probeType]}`,
    `export BERTH_PROTECTED_NAMES=${quoteShellArgument(protectedNames.join(" "))}`,
    probeScript,
  ].join("\n");
  return [{ name: "userEnvProbe", command, idempotent: true, timeout_seconds: PROBE_TIMEOUT_SECONDS }];
}

/** Builds one step for each hook of each layer. The `postAttachCommand` hooks share one background step. */
export function buildHookSteps(
  layers: DevContainerSettings[],
  expander: VariableExpander,
  containerEnv: Env,
): HookStep[] {
  function buildStep(name: string, command: string): HookStep {
    // The command does not read these variables. They exist because logs mask the values of a step's `env`.
    const localValues = expander.findLocalValues(unescapeSingleQuotes(command));
    const env = Object.fromEntries(localValues.map((value, index) => [`BERTH_LOCAL_${index}`, value]));
    return { name, command, env };
  }
  return LIFECYCLE_HOOK_NAMES.flatMap((hookName): HookStep[] => {
    const hooks = layers.flatMap((layer, index) => {
      const script = buildHookScript(layer[hookName], (text) => expander.expandVariables(text, hookName, containerEnv));
      const isFromImage = index < layers.length - 1;
      return script ? [{ script, stepName: isFromImage ? `${hookName} of the image` : hookName }] : [];
    });
    if (hookName !== "postAttachCommand")
      return hooks.map(({ script, stepName }) => ({
        ...buildStep(stepName, script),
        timeout_seconds: MAX.timeoutSeconds,
      }));
    if (hooks.length === 0) return [];
    return [{ ...buildStep(hookName, buildKeepAliveScript(hooks.map(({ script }) => script))), background: true }];
  });
}
