/** Extracts the commands that wrappers such as `sudo`, `xargs` and `sh -c` run. */
import { DYNAMIC_PLACEHOLDER, getProgramName } from "./rules.ts";

/** What a command runs in turn. */
export interface WrappedCommands {
  /** The argv of each wrapped command. */
  commands?: string[][];
  /** Shell source text. */
  scripts?: string[];
  /** True if the command runs code that cannot be determined statically. */
  isOpaque?: boolean;
}

/**
 * The wrappers of the form `NAME [OPTIONS] [OPERANDS] COMMAND...`. `valueOptions` has the letters of the short options
 * that take a value, and `operandCount` is the number of operands before the command.
 */
const PREFIX_WRAPPERS: Record<string, [valueOptions: string, operandCount?: number]> = {
  builtin: [""],
  busybox: [""],
  chroot: ["", 1],
  command: [""],
  doas: ["uC"],
  env: ["uC"],
  exec: ["a"],
  flock: ["wE", 1],
  ionice: ["cn"],
  nice: ["n"],
  nohup: [""],
  setsid: [""],
  stdbuf: ["ioe"],
  sudo: ["ugChpRTUrt"],
  taskset: ["", 1],
  time: ["fo"],
  timeout: ["sk", 1],
  xargs: ["IndPLsEa"],
};

/** Matches the wrappers' long options that take a value in the next argument. */
const LONG_VALUE_OPTION_PATTERN =
  /^--(signal|kill-after|max-(args|procs|lines|chars)|delimiter|arg-file|user|group|unset|chdir|adjustment|class|classdata|timeout|input|output|error|format|interval|rcfile|init-file)$/;

const SHELLS = ["sh", "bash", "dash", "ash", "zsh", "ksh"];
const SHELL_VALUE_OPTIONS = "oO";
const FIND_EXEC_ACTIONS = ["-exec", "-execdir", "-ok", "-okdir"];

const OPTION_PATTERN = /^[-+]/;
const OPTION_OR_ASSIGNMENT_PATTERN = /^[-+]|^\w+=/;

/** Returns `args` without the leading arguments that match `optionPattern`, and without the values of those options. */
function skipOptions(args: string[], valueOptions: string, optionPattern = OPTION_PATTERN): string[] {
  let index = 0;
  for (; optionPattern.test(args[index] ?? ""); index++) {
    const option = args[index] ?? "";
    if (option === "--") return args.slice(index + 1);
    // In a group of short options, the value is in the next argument only if its option is the last letter.
    const endsWithValueOption =
      /^[-+][a-zA-Z]+$/.test(option) &&
      [...option].findIndex((letter) => valueOptions.includes(letter)) === option.length - 1;
    if (endsWithValueOption || LONG_VALUE_OPTION_PATTERN.test(option)) index++;
  }
  return args.slice(index);
}

/**
 * Returns true if a script comes from stdin, a device or a dynamic path, which would bypass every rule. A script in a
 * regular file is allowed without being inspected.
 */
const isOpaqueScriptPath = (path = "-") =>
  path === "-" || path.includes(DYNAMIC_PLACEHOLDER) || /^\/(dev|proc)\//.test(path);

/** Marks the `{}` that `find` and `xargs` substitute as dynamic. */
const markSubstitutions = (argument: string) => argument.replaceAll("{}", DYNAMIC_PLACEHOLDER);

function extractShellScript(args: string[]): WrappedCommands {
  const commandOptionIndex = args.findIndex((argument) => /^-[a-zA-Z]*c[a-zA-Z]*$|^--command$/.test(argument));
  const [operand] = skipOptions(args.slice(Math.max(commandOptionIndex, 0)), SHELL_VALUE_OPTIONS);
  if (commandOptionIndex >= 0) return operand === undefined ? { isOpaque: true } : { scripts: [operand] };
  const hasStdinOption = args.some((argument) => /^-[a-z]*s/.test(argument));
  return { isOpaque: !args.includes("--version") && (isOpaqueScriptPath(operand) || hasStdinOption) };
}

function extractFindCommands(args: string[]): WrappedCommands {
  const commands: string[][] = [];
  for (let index = 0; index < args.length; index++) {
    if (!FIND_EXEC_ACTIONS.includes(args[index] ?? "")) continue;
    const argv: string[] = [];
    for (index++; index < args.length && args[index] !== ";" && args[index] !== "+"; index++) {
      argv.push(markSubstitutions(args[index] ?? ""));
    }
    commands.push(argv);
  }
  return { commands };
}

/**
 * Returns the commands and scripts that an argv runs directly. Returns an empty result if it is not a known wrapper.
 */
export function extractWrappedCommands([command = "", ...args]: string[]): WrappedCommands {
  const program = getProgramName(command);
  if (SHELLS.includes(program)) {
    // The arguments after a shell's first operand belong to the script.
    const firstOperandIndex = args.length - skipOptions(args, SHELL_VALUE_OPTIONS).length;
    return extractShellScript(args.slice(0, firstOperandIndex + 1));
  }
  if (program === "su" || program === "runuser") return extractShellScript(args);
  if (program === "find") return extractFindCommands(args);
  if (program === "eval" || program === "watch") return { scripts: [skipOptions(args, "n").join(" ")] };
  if (program === "trap") return { scripts: skipOptions(args, "").slice(0, 1) };
  if (program === "alias") return { scripts: args.map((definition) => definition.replace(/^[^=]*=?/, "")) };
  if (program === "source" || program === ".") return { isOpaque: isOpaqueScriptPath(args[0]) };
  if (program === "command" && /^-p?[vV]/.test(args[0] ?? "")) return {};
  if (program === "env" && args.some((argument) => /^-[a-z]*S|^--split/.test(argument))) return { isOpaque: true };
  if (!Object.hasOwn(PREFIX_WRAPPERS, program)) return {};

  const [valueOptions = "", operandCount = 0] = PREFIX_WRAPPERS[program] ?? [];
  const argv = skipOptions(args, valueOptions, OPTION_OR_ASSIGNMENT_PATTERN).slice(operandCount);
  if (argv.length === 0) return {};
  if (argv[0] === "-c") return { scripts: argv.slice(1, 2) };
  // xargs appends arguments from its stdin.
  return { commands: [program === "xargs" ? [...argv.map(markSubstitutions), DYNAMIC_PLACEHOLDER] : argv] };
}
