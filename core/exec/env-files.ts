/**
 * Parses the export files that commands write through `$BERTH_ENV` and `$BERTH_PATH`. Each attempt of a step has its
 * own pair of files, and the files are applied in the order of their names.
 */
import { MAX } from "../limits.ts";
import type { Env } from "../plan/spec.ts";
import { ENV_NAME_PATTERN, UNEXPANDED_PATH_PATTERN } from "../schemas/fields.ts";
import { BERTH_DIR } from "./paths.ts";

export const EXPORTS_DIR = `${BERTH_DIR}/exports`;

/** A file in `EXPORTS_DIR`. Its `name` ends in `.env` or `.path`. */
export interface ExportFile {
  name: string;
  text: string;
}

/**
 * Returns the name, without an extension, of the export files of one attempt of a step.
 *
 * @param source `default` for Berth's scripts, whose exports `config.env` overrides; `step` for user commands, whose
 * exports override `config.env`.
 */
export function formatExportFileName(source: "default" | "step", stepIndex: number, attempt: number): string {
  return [source, ...[stepIndex, attempt].map((number) => String(number).padStart(5, "0"))].join("-");
}

/** The name of the export files that processes share. It sorts after every name from `formatExportFileName`. */
export const PROCESS_EXPORT_NAME = "work";

/** Returns true if one of Berth's scripts wrote `file`. */
export const isDefaultsFile = (file: ExportFile) => file.name.startsWith("default-");

const splitLines = (text: string) => text.replace(/^\uFEFF/, "").split(/\r?\n/);

/**
 * Parses `NAME=value` lines, whose values are literal, and multi-line `NAME<<DELIMITER` blocks. `badLines` has the
 * 1-based numbers of the invalid lines. Parsing stops at an unterminated block.
 */
export function parseEnvFile(text: string): { env: Env; badLines: number[] } {
  const lines = splitLines(text);
  const variables: [string, string][] = [];
  const badLines: number[] = [];
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index] ?? "";
    if (/^\s*(#|$)/.test(line)) continue;
    const [, name = "", operator, operand = ""] = /^(\w+)(=|<<)(.*)$/s.exec(line) ?? [];
    const endIndex = operator === "<<" ? lines.indexOf(operand, index + 1) : index;
    if (endIndex < 0) {
      badLines.push(index + 1);
      break;
    }
    const value = operator === "<<" ? lines.slice(index + 1, endIndex).join("\n") : operand;
    const isUnexpandedPath = name === "PATH" && UNEXPANDED_PATH_PATTERN.test(value);
    const isValid = ENV_NAME_PATTERN.test(name) && !isUnexpandedPath && value.length <= MAX.argumentBytes;
    if (isValid) variables.push([name, value]);
    else badLines.push(index + 1);
    index = endIndex;
  }
  return { env: Object.fromEntries(variables), badLines };
}

/** Applies `files` to `baseEnv` in order. A variable overrides an earlier value; a directory is prepended to `PATH`. */
export function applyExportFiles(baseEnv: Env, files: readonly ExportFile[]): Env {
  let env = baseEnv;
  for (const { name, text } of files) {
    if (name.endsWith(".env")) env = { ...env, ...parseEnvFile(text).env };
    else env = { ...env, PATH: [...splitLines(text).reverse(), env.PATH].filter(Boolean).join(":") };
  }
  return env;
}
