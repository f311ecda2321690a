/**
 * Checks a request against a command policy. It fails closed: a command that cannot be analyzed statically is rejected.
 */
import { forEachChild, parse, type SyntaxNode, type Word, type WordPart } from "unbash";
import { ApiError } from "../errors.ts";
import { resolvePath } from "../exec/paths.ts";
import {
  type CommandPolicy,
  DYNAMIC_PLACEHOLDER,
  findCommandDenyRule,
  findPathDenyRule,
  matchesAllowRule,
} from "./rules.ts";
import { extractWrappedCommands } from "./wrapper-commands.ts";

const MAX_WRAPPER_DEPTH = 16;
const MAX_WORKING_DIRECTORIES = 16;
const MAX_PATH_LENGTH = 4096;
/** Limits paths × path rules. No real script approaches it; it prevents a crafted one from blocking the event loop. */
const MAX_PATH_COMPARISONS = 1_000_000;

const createDeniedError = (cause: string, field = "command") =>
  new ApiError("command_denied", `command_policy: ${cause}`, field);

const formatCommandName = (command: string) => `"${command.replaceAll(DYNAMIC_PLACEHOLDER, "…").slice(0, 100)}"`;

function getStaticPartText(part: WordPart): string {
  if (part.type === "Literal" || part.type === "SingleQuoted" || part.type === "AnsiCQuoted") return part.value;
  if (part.type === "DoubleQuoted" || part.type === "LocaleString") return part.parts.map(getStaticPartText).join("");
  return DYNAMIC_PLACEHOLDER;
}

/** Returns a shell word after quote removal, with `DYNAMIC_PLACEHOLDER` for each expansion. */
const getStaticText = (word: Word) => word.parts?.map(getStaticPartText).join("") ?? word.value;

/** Checks one request. Each method throws `command_denied` at the first violation. */
class CommandPolicyChecker {
  readonly #policy: CommandPolicy;
  /** The initial working directory and the targets of `cd`. A relative path is checked against each of them. */
  readonly #workingDirectories: string[];
  #pathComparisonCount = 0;

  constructor(policy: CommandPolicy, cwd: string) {
    this.#policy = policy;
    this.#workingDirectories = [cwd];
  }

  /** Checks every command and path in a shell script. `depth` is the number of enclosing wrapper commands. */
  checkScript(source: string, depth: number): void {
    if (source.includes(DYNAMIC_PLACEHOLDER)) {
      throw createDeniedError("a script that is constructed at run time cannot be checked");
    }
    const visitNode = (node: SyntaxNode): void => {
      if (node.type === "Script" && "errors" in node && node.errors?.length) {
        throw createDeniedError(`a script with a syntax error cannot be checked (${node.errors[0]?.message})`);
      }
      if (node.type === "Word") this.checkPaths(getStaticText(node));
      if (node.type === "HereDocBody") this.checkPaths(node.text);
      if (node.type === "Command" && node.name) {
        const args = node.args.map((argument) => (argument.type === "Word" ? getStaticText(argument) : argument.text));
        this.checkCommand([getStaticText(node.name), ...args], depth);
      }
      forEachChild(node, visitNode);
    };
    visitNode(parse(source));
  }

  /** Checks one command against the command rules, and then the commands that it wraps. */
  checkCommand(argv: string[], depth: number): void {
    const [command = "", ...args] = argv;
    if (depth > MAX_WRAPPER_DEPTH) {
      throw createDeniedError(`commands nested more than ${MAX_WRAPPER_DEPTH} levels deep cannot be checked`);
    }
    if (command.includes(DYNAMIC_PLACEHOLDER)) {
      throw createDeniedError("a command whose name is constructed at run time cannot be checked");
    }
    const denyRule = findCommandDenyRule(this.#policy, argv);
    if (denyRule) throw createDeniedError(`the deny rule "${denyRule}" forbids ${formatCommandName(command)}`);
    if (!matchesAllowRule(this.#policy, argv)) {
      const allowRules = this.#policy.allow?.join(", ");
      throw createDeniedError(`no allow rule covers ${formatCommandName(command)}; the allow rules are: ${allowRules}`);
    }
    if (command === "cd" || command === "pushd") this.#addWorkingDirectory(args.at(-1) ?? ".");

    const { commands = [], scripts = [], isOpaque } = extractWrappedCommands(argv);
    if (isOpaque) {
      throw createDeniedError(
        `the code that ${formatCommandName(command)} would run cannot be checked; pass the script as the command, or with -c`,
      );
    }
    for (const wrappedArgv of commands) this.checkCommand(wrappedArgv, depth + 1);
    for (const wrappedScript of scripts) this.checkScript(wrappedScript, depth + 1);
  }

  /** Checks `text` against the path rules, and also the paths embedded in it, as in `if=/path` or `open('/path')`. */
  checkPaths(text: string): void {
    const pathRuleCount = this.#policy.deny.filter((rule) => rule.startsWith("/")).length;
    if (pathRuleCount === 0) return;
    for (const path of new Set([text.slice(0, MAX_PATH_LENGTH), ...text.split(/[\s'"`=,;:()<>|&@]+/)])) {
      const isAbsolute = path.startsWith("/");
      // A relative path that consists only of variables would match every rule, so it is not checked.
      if (!isAbsolute && path.replaceAll(DYNAMIC_PLACEHOLDER, "").replaceAll("/", "") === "") continue;
      for (const directory of isAbsolute ? ["/"] : this.#workingDirectories) {
        this.#pathComparisonCount += pathRuleCount;
        if (this.#pathComparisonCount > MAX_PATH_COMPARISONS) {
          throw createDeniedError(
            `a request that needs more than ${MAX_PATH_COMPARISONS} path comparisons cannot be checked`,
          );
        }
        assertPathNotDenied(this.#policy, resolvePath(directory, path), { field: "command" });
      }
    }
  }

  /** At the limit, drops the oldest `cd` target and keeps the initial directory. */
  #addWorkingDirectory(path: string): void {
    if (this.#workingDirectories.length >= MAX_WORKING_DIRECTORIES) this.#workingDirectories.splice(1, 1);
    this.#workingDirectories.push(resolvePath(this.#workingDirectories.at(-1) ?? "/", path));
  }
}

function assertPathNotDenied(
  policy: CommandPolicy,
  path: string,
  { field, includeDescendants }: { field: string; includeDescendants?: boolean },
): void {
  const denyRule = findPathDenyRule(policy, path, includeDescendants);
  if (denyRule) throw createDeniedError(`the deny rule "${denyRule}" forbids that path`, field);
}

/**
 * Throws `command_denied` unless `policy` allows a process request. `command` is a program if `args` is set, and
 * otherwise a shell script. `cwd` must be absolute.
 */
export function assertCommandAllowed(
  policy: CommandPolicy,
  { command, args, stdin, cwd }: { command: string; args?: string[] | null; stdin?: string | null; cwd: string },
): void {
  const checker = new CommandPolicyChecker(policy, cwd);
  if (args) checker.checkCommand([command, ...args], 0);
  else checker.checkScript(command, 0);
  for (const text of [cwd, ...(args ? [command, ...args] : []), stdin ?? ""]) checker.checkPaths(text);
}

/**
 * Throws `command_denied` if a deny rule matches the absolute `path` or, with `includeDescendants`, a path inside it.
 */
export function assertPathAllowed(policy: CommandPolicy, path: string, includeDescendants = false): void {
  assertPathNotDenied(policy, path, { field: "path", includeDescendants });
}
