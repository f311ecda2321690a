/**
 * Matches commands and paths against the rules of a command policy. A policy prevents an agent's mistakes. It is not a
 * security boundary: a script file can run any command.
 */
import type { z } from "zod";
import { getParentPath, isPathWithin, resolvePath } from "../exec/paths.ts";
import type { commandPolicySchema } from "../stored/spec.ts";

export type CommandPolicy = z.output<typeof commandPolicySchema>;

/** Replaces a part of an argument whose value is known only at run time: a variable, a substitution or a glob. */
export const DYNAMIC_PLACEHOLDER = "\0";

/** An allow rule for `ls` also matches `ls` by its absolute path in these directories. */
const SYSTEM_BIN_DIRECTORIES = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"];
/** These builtins only affect a script's control flow, so they need no allow rule. */
const CONTROL_FLOW_BUILTINS = "cd true false : test [ exit return break continue shift wait".split(" ");
/** Setting an option or a variable needs no allow rule. The forms that print all variables do not match. */
const SETTER_BUILTIN_PATTERN = /^(set [-+]|(export|local|unset) \w)/;

const splitRule = (rule: string) => rule.trim().split(/\s+/);

const hasArgvPrefix = (argv: readonly string[], prefix: string[]) =>
  prefix.every((argument, index) => argv[index] === argument);

/** Returns the base name of a command: `/bin/ls` gives `ls`. */
export const getProgramName = (command: string) => command.slice(command.lastIndexOf("/") + 1);

/** Returns true if the policy has no allow-list, a rule is a prefix of the argv, or the command needs no rule. */
export function matchesAllowRule({ allow }: CommandPolicy, [command = "", ...args]: readonly string[]): boolean {
  if (!allow || CONTROL_FLOW_BUILTINS.includes(command)) return true;
  if (SETTER_BUILTIN_PATTERN.test(`${command} ${args[0] ?? ""}`)) return true;
  const isSystemProgram = command.startsWith("/") && SYSTEM_BIN_DIRECTORIES.includes(getParentPath(command));
  const commandNames = isSystemProgram ? [command, getProgramName(command)] : [command];
  return allow.some((rule) => commandNames.some((name) => hasArgvPrefix([name, ...args], splitRule(rule))));
}

/**
 * Returns the first deny rule that matches an argv. A rule's arguments are matched as a subsequence, so `git push` also
 * denies `git -C repo push`.
 */
export function findCommandDenyRule(
  { deny }: CommandPolicy,
  [command = "", ...args]: readonly string[],
): string | undefined {
  return deny.find((rule) => {
    const [ruleCommand = "", ...ruleArgs] = splitRule(rule);
    const isPathRule = ruleCommand.startsWith("/") && ruleArgs.length === 0;
    if (isPathRule || getProgramName(ruleCommand) !== getProgramName(command)) return false;
    let matchedCount = 0;
    for (const [index, argument] of args.entries()) {
      const isDynamicSubcommand =
        index === 0 && argument.includes(DYNAMIC_PLACEHOLDER) && !ruleArgs[0]?.startsWith("-");
      if (argument === ruleArgs[matchedCount] || isDynamicSubcommand) matchedCount++;
    }
    return matchedCount >= ruleArgs.length;
  });
}

/** Returns true if two path segments can be equal, where `DYNAMIC_PLACEHOLDER` in either one matches any text. */
function canSegmentsMatch(a: string, b: string): boolean {
  const aLiterals = a.split(DYNAMIC_PLACEHOLDER);
  const bLiterals = b.split(DYNAMIC_PLACEHOLDER);
  if (aLiterals.length === 1 && bLiterals.length === 1) return a === b;
  if (aLiterals.length === 1) return matchesWildcardPattern(a, bLiterals);
  if (bLiterals.length === 1) return matchesWildcardPattern(b, aLiterals);
  // With wildcards on both sides, only the leading and trailing literals can conflict.
  const [aPrefix = "", bPrefix = ""] = [aLiterals[0], bLiterals[0]];
  const [aSuffix = "", bSuffix = ""] = [aLiterals.at(-1), bLiterals.at(-1)];
  return (
    (aPrefix.startsWith(bPrefix) || bPrefix.startsWith(aPrefix)) &&
    (aSuffix.endsWith(bSuffix) || bSuffix.endsWith(aSuffix))
  );
}

/** Returns true if `text` consists of the two or more `literals`, in order, with any text between them. */
function matchesWildcardPattern(text: string, literals: string[]): boolean {
  const [prefix = "", suffix = ""] = [literals[0], literals.at(-1)];
  if (!text.startsWith(prefix)) return false;
  let offset = prefix.length;
  for (const literal of literals.slice(1, -1)) {
    const index = text.indexOf(literal, offset);
    if (index < 0) return false;
    offset = index + literal.length;
  }
  return text.slice(offset).endsWith(suffix);
}

/**
 * Returns the first deny rule that matches the absolute `path` or one of its ancestors.
 *
 * @param includeDescendants Also match rules for paths inside `path`, as a recursive operation requires.
 */
export function findPathDenyRule(
  { deny }: CommandPolicy,
  path: string,
  includeDescendants = false,
): string | undefined {
  const pathSegments = resolvePath("/", path).replace(/\/$/, "").split("/");
  return deny.find((rule) => {
    if (!rule.startsWith("/")) return false;
    const isRootRule = isPathWithin(rule, "/");
    const ruleSegments = resolvePath("/", rule).replaceAll("*", DYNAMIC_PLACEHOLDER).split("/");
    return (
      isRootRule ||
      ruleSegments.every((segment, index) =>
        index < pathSegments.length ? canSegmentsMatch(segment, pathSegments[index] ?? "") : includeDescendants,
      )
    );
  });
}

/** Returns the first allow rule of `policy` that allows a command that `maxPolicy` does not. */
export function findUncoveredAllowRule(maxPolicy: CommandPolicy, policy: CommandPolicy): string | undefined {
  const isCovered = (rule: string) =>
    maxPolicy.allow?.some((prefix) => hasArgvPrefix(splitRule(rule), splitRule(prefix))) ?? true;
  return policy.allow?.find((rule) => !isCovered(rule));
}
