/** Converts lifecycle hooks, such as `postCreateCommand`, to shell scripts. */
import { quoteShellArgument } from "../../core/exec/shell-quoting.ts";
import { isEmptyValue, type LifecycleHook } from "./schema.ts";

/** A shell script, or a program and its arguments. */
type HookCommand = string | string[];
type ExpandVariables = (text: string) => string;

/** Reverses the escaping of `quoteShellArgument`, so that the original values can be found in `script`. */
export const unescapeSingleQuotes = (script: string) => script.replaceAll("'\\''", "'");

/**
 * Builds a statement that replaces the shell with `command`. An array is executed directly. A string runs in a new
 * `/bin/sh`, which reads it from an environment variable so that it does not appear in the process list.
 */
function buildExecStatement(command: HookCommand, expandVariables: ExpandVariables): string {
  const expandAndQuote = (text: string) => quoteShellArgument(expandVariables(text));
  if (Array.isArray(command)) return `exec ${command.map(expandAndQuote).join(" ")}`;
  return `export BERTH_HOOK=${expandAndQuote(command)}; exec /bin/sh -c 'eval "unset BERTH_HOOK; $BERTH_HOOK"'`;
}

/** Builds a script that runs `commands` in parallel. Each runs to completion, even if another fails. */
function buildParallelScript(
  commands: [name: string, command: HookCommand][],
  expandVariables: ExpandVariables,
): string {
  return [
    ...commands.map(
      ([, command], index) => `(${buildExecStatement(command, expandVariables)}) & berth_pid_${index}=$!`,
    ),
    "berth_exit_code=0",
    ...commands.map(
      ([name], index) =>
        `wait $berth_pid_${index} || { berth_exit_code=$?; printf '[%s exited with code %s]\\n' ${quoteShellArgument(name)} $berth_exit_code; }`,
    ),
    "exit $berth_exit_code",
  ].join("\n");
}

/** Builds the script for a hook in string, array or object form. Returns undefined if the hook is empty. */
export function buildHookScript(
  hook: LifecycleHook | null | undefined,
  expandVariables: ExpandVariables,
): string | undefined {
  if (!hook || isEmptyValue(hook)) return undefined;
  if (typeof hook === "string" || Array.isArray(hook)) return buildExecStatement(hook, expandVariables);
  const commands = Object.entries(hook).filter(([, command]) => !isEmptyValue(command));
  return commands.length > 0 ? buildParallelScript(commands, expandVariables) : undefined;
}

/**
 * Builds a script that runs `scripts` in sequence and then sleeps, because a background step that exits fails its
 * session.
 */
export function buildKeepAliveScript(scripts: string[]): string {
  return [
    "berth_exit_code=0",
    `${scripts.map((script) => `(${script})`).join(" && ")} || berth_exit_code=$?`,
    'echo "[exited with code $berth_exit_code]"',
    "while :; do sleep 2147483647; done",
  ].join("\n");
}
