/** Parses the Dockerfile instructions that `dockerfile_commands` supports: RUN, ENV, USER and WORKDIR. */
import type { z } from "zod";
import { resolvePath } from "../exec/paths.ts";
import { ENV_NAME_PATTERN } from "../schemas/fields.ts";
import type { programSchema } from "../stored/plan.ts";
import type { imageSettingSchema } from "../stored/spec.ts";

/** The argument of a RUN instruction, in shell form or exec form. */
export type Program = z.output<typeof programSchema>;

/** An ENV, USER or WORKDIR instruction. Each `word` is unexpanded, because expansion needs the image's environment. */
export type ImageSetting = z.output<typeof imageSettingSchema>;

export type DockerfileInstruction = ImageSetting | { type: "RUN"; program: Program };

/** The environment, user and working directory with which an image runs commands. */
export interface ImageState {
  env: Record<string, string>;
  user: string;
  workdir: string;
}

/** An instruction is malformed or unsupported. */
export class DockerfileError extends Error {}

/** Matches `$NAME`, `${NAME}`, and `${NAME}` with a modifier and its operand, at the start of a string. */
const VARIABLE_PATTERN = /^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?[-+])((?:[^{}]|\{[^{}]*\})*))?\})/;

/** Expands the variable reference at the start of `text`. `length` is the number of characters in the reference. */
function expandVariable(text: string, env: Record<string, string>): { value: string; length: number } {
  const match = VARIABLE_PATTERN.exec(text);
  if (!match) {
    if (text.startsWith("${")) throw new DockerfileError("a variable may only use the modifiers :-, -, :+ and +");
    return { value: "$", length: 1 };
  }
  const [{ length }, bareName, bracedName, modifier, operand = ""] = match;
  const name = bareName ?? bracedName ?? "";
  const value = Object.hasOwn(env, name) ? env[name] : undefined;
  if (!modifier) return { value: value ?? "", length };
  const isSet = modifier.startsWith(":") ? Boolean(value) : value !== undefined;
  const replacement = expandDockerfileWord(operand, env);
  if (modifier.endsWith("+")) return { value: isSet ? replacement : "", length };
  return { value: isSet ? (value ?? "") : replacement, length };
}

/** Applies Dockerfile quote removal and variable expansion to `word`. Throws `DockerfileError` on a syntax error. */
export function expandDockerfileWord(word: string, env: Record<string, string>): string {
  let expanded = "";
  let openQuote = "";
  for (let index = 0; index < word.length; index++) {
    const char = word.charAt(index);
    const nextChar = word.charAt(index + 1);
    if (char === openQuote) openQuote = "";
    else if (openQuote === "'") expanded += char;
    else if (!openQuote && (char === "'" || char === '"')) openQuote = char;
    else if (char === "\\" && (!openQuote || '"$\\'.includes(nextChar))) expanded += word.charAt(++index);
    else if (char === "$") {
      const { value, length } = expandVariable(word.slice(index), env);
      expanded += value;
      index += length - 1;
    } else expanded += char;
  }
  if (openQuote) throw new DockerfileError(`has an unterminated ${openQuote} quote`);
  return expanded;
}

/** Throws `DockerfileError` if `word` cannot be expanded. Syntax errors do not depend on the environment. */
function assertValidWord(word: string): void {
  expandDockerfileWord(word, {});
}

/** Splits `text` at whitespace that is neither quoted nor escaped. */
function splitWords(text: string): string[] {
  return text.match(/(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)+/g) ?? [];
}

/** Parses `NAME=value ...`, or the legacy form `NAME value`. */
function parseEnvArguments(argumentText: string): ImageSetting {
  const words = splitWords(argumentText);
  const firstWord = words[0] ?? "";
  const isLegacyForm = !firstWord.includes("=");
  if (isLegacyForm && words.length === 1) throw new DockerfileError("ENV requires NAME=value");
  const assignments = isLegacyForm ? [`${firstWord}=${argumentText.slice(firstWord.length).trim()}`] : words;
  const pairs = assignments.map((assignment): [string, string] => {
    const [, name = "", word = ""] = /^([^=]*)=(.*)$/s.exec(assignment) ?? [];
    if (!ENV_NAME_PATTERN.test(name)) {
      throw new DockerfileError("ENV requires NAME=value, with only letters, digits and _ in NAME");
    }
    assertValidWord(word);
    return [name, word];
  });
  return { type: "ENV", pairs };
}

function parseRunArguments(argumentText: string): Program {
  if (argumentText.startsWith("--")) throw new DockerfileError("RUN flags, such as --mount, are not supported");
  // Quoted strings are replaced first, because `<<` inside one does not start a here-document.
  if (/(^|\s)<<-?["']?[A-Za-z_]/.test(argumentText.replace(/"[^"]*"|'[^']*'/g, "q"))) {
    throw new DockerfileError("here-documents are not supported in RUN; use setup_commands");
  }
  try {
    const argv: unknown = JSON.parse(argumentText);
    const isValidArgument = (argument: unknown) => typeof argument === "string" && !argument.includes("\0");
    if (Array.isArray(argv) && argv.length > 0 && argv.every(isValidArgument)) return { argv };
  } catch {
    // Text that is not JSON is in shell form.
  }
  return { script: argumentText };
}

function parseInstruction(source: string): DockerfileInstruction {
  const [, keyword = "", argumentText = ""] = /^(\S+)\s*(.*)$/s.exec(source) ?? [];
  const type = keyword.toUpperCase();
  if (type !== "RUN" && type !== "ENV" && type !== "USER" && type !== "WORKDIR") {
    throw new DockerfileError("each line must start with RUN, ENV, USER or WORKDIR");
  }
  if (!argumentText) throw new DockerfileError(`${type} requires an argument`);
  if (type === "RUN") return { type, program: parseRunArguments(argumentText) };
  if (type === "ENV") return parseEnvArguments(argumentText);
  assertValidWord(argumentText);
  return { type, word: argumentText };
}

/** Splits `source` into one string per instruction. Joins continuation lines, and removes comments and blank lines. */
export function splitInstructions(source: string): string[] {
  const instructions: string[] = [];
  let partialInstruction = "";
  for (const line of source.split("\n").map((text) => text.trimEnd())) {
    if (/^\s*(#|$)/.test(line)) continue;
    if (line.endsWith("\\")) {
      partialInstruction += line.slice(0, -1);
    } else {
      instructions.push(partialInstruction + line);
      partialInstruction = "";
    }
  }
  if (partialInstruction.trim()) instructions.push(partialInstruction);
  return instructions.map((instruction) => instruction.trim());
}

/** Parses one entry of `dockerfile_commands`, which may have several instructions. Throws `DockerfileError`. */
export const parseInstructions = (source: string): DockerfileInstruction[] =>
  splitInstructions(source).map(parseInstruction);

/** Returns the state that results from applying `settings` to `image` in order. */
export function applyImageSettings(image: ImageState, settings: readonly ImageSetting[]): ImageState {
  const state = { user: image.user, workdir: image.workdir, env: { ...image.env } };
  const expandWord = (word: string) => expandDockerfileWord(word, state.env);
  for (const setting of settings) {
    if (setting.type === "ENV") {
      // As in Docker, all values of one instruction are expanded before any of its variables is set.
      Object.assign(state.env, Object.fromEntries(setting.pairs.map(([name, word]) => [name, expandWord(word)])));
    } else if (setting.type === "USER") state.user = expandWord(setting.word);
    else state.workdir = resolvePath(state.workdir, expandWord(setting.word));
  }
  return state;
}
