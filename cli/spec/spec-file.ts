import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { visit } from "jsonc-parser";
import { type Document, isMap, isNode, isSeq, LineCounter, parseDocument } from "yaml";
import { ApiError, getErrorMessage } from "../../core/errors.ts";
import { formatFieldPath, SchemaValidationError } from "../../core/validation/validate.ts";
import { getErrorCode, getErrorField } from "../errors.ts";
import { convertYamlDocument } from "./string-fields.ts";
import { findSyntaxError } from "./syntax-errors.ts";

const STDIN_PATH = "-";

const CAUSE_BY_READ_ERROR_CODE: Record<string, string> = {
  ENOENT: "does not exist",
  EISDIR: "is a directory, not a file",
  EACCES: "is not readable by this user",
  ERR_ENCODING_INVALID_ENCODED_DATA: "is not UTF-8 text; save it as UTF-8",
};

const createFileError = (message: string) => new ApiError("invalid_request", message);

/** Reads a UTF-8 file or stdin. Removes a byte order mark, and converts line endings to LF. */
function readText(path: string): string {
  try {
    const bytes = readFileSync(path === STDIN_PATH ? 0 : path);
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (error) {
    throw createFileError(`${path}: ${CAUSE_BY_READ_ERROR_CODE[getErrorCode(error) ?? ""] ?? getErrorMessage(error)}`);
  }
}

/** Removes `$schema`, which is for editors, and the top-level `x-` keys, which exist to define YAML anchors. */
const omitExtensionKeys = (fields: object) =>
  Object.fromEntries(Object.entries(fields).filter(([key]) => key !== "$schema" && !key.startsWith("x-")));

/**
 * Replaces JSON comments with spaces. The result is valid YAML with the same offsets and line numbers, which
 * `stripComments` of jsonc-parser does not preserve.
 */
function replaceCommentsWithSpaces(text: string): string {
  const codeUnits = text.split("");
  visit(text, {
    onComment(offset, length) {
      for (let index = offset; index < offset + length; index++) if (codeUnits[index] !== "\n") codeUnits[index] = " ";
    },
  });
  return codeUnits.join("");
}

/**
 * A parsed YAML or JSON file that can map a field to its line. JSON is also parsed as YAML, for the source positions.
 */
export class SpecFile {
  readonly path: string;
  /** The directory against which relative paths in the file are resolved. */
  readonly directory: string;
  readonly value: Record<string, unknown>;
  readonly #lineCounter = new LineCounter();
  readonly #document: Document;

  /** Reads and parses `path`, where `-` is stdin. Throws an `invalid_request` error unless it contains one map. */
  constructor(path: string) {
    this.path = path;
    this.directory = resolve(dirname(path));
    const text = readText(path);
    const isJson = /\.jsonc?$/i.test(path);
    this.#document = parseDocument(isJson ? replaceCommentsWithSpaces(text) : text, {
      lineCounter: this.#lineCounter,
      merge: true,
      prettyErrors: false,
      logLevel: "error",
    });
    const syntaxError = findSyntaxError(text, this.#document, isJson);
    if (syntaxError) throw createFileError(`${this.#formatLocation(syntaxError.offset)}: ${syntaxError.cause}`);
    this.#assertCommandsQuoted();
    let value: unknown;
    try {
      value = convertYamlDocument(this.#document, isJson);
    } catch (error) {
      throw createFileError(`${path}: ${getErrorMessage(error)}`);
    }
    if (value === null) throw createFileError(`${path}: is empty`);
    if (typeof value !== "object" || Array.isArray(value))
      throw createFileError(`${path}:1: must contain a map of fields`);
    this.value = omitExtensionKeys(value);
  }

  /** Prefixes the message of an error about a field with `FILE:LINE`. Returns any other error unchanged. */
  addErrorLocation(error: unknown): unknown {
    if (error instanceof SchemaValidationError)
      return createFileError(error.issues.map(({ path, cause }) => this.#formatIssue(path, cause)).join("\n"));
    const field = getErrorField(error);
    if (!field) return error;
    const fieldPath = (field.match(/[^.[\]]+/g) ?? []).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
    return createFileError(`${this.#findFieldLocation(fieldPath)}: ${getErrorMessage(error)}`);
  }

  /** Detects the most common mistake: YAML parses the unquoted command `- echo note: done` as a map. */
  #assertCommandsQuoted(): void {
    const stepsPath = ["config", "setup_commands"];
    const steps = this.#document.getIn(stepsPath);
    for (const [index, step] of (isSeq(steps) ? steps.items : []).entries()) {
      if (!isMap(step) || step.has("command") || !/\s/.test(String(step.items[0]?.key))) continue;
      const cause = 'YAML parses ": " as the start of a map, so quote the command';
      throw createFileError(this.#formatIssue([...stepsPath, index], cause));
    }
  }

  #formatIssue(fieldPath: readonly PropertyKey[], cause: string): string {
    return `${this.#findFieldLocation(fieldPath)}: ${formatFieldPath(fieldPath)}: ${cause}`;
  }

  /** Returns `FILE:LINE` of a field or of its nearest ancestor in the file, or just `FILE` if there is none. */
  #findFieldLocation(fieldPath: readonly PropertyKey[]): string {
    for (let length = fieldPath.length; length > 0; length--) {
      const parent = this.#document.getIn(fieldPath.slice(0, length - 1), true);
      const pair = isMap(parent) ? parent.items.find(({ key }) => String(key) === fieldPath[length - 1]) : undefined;
      const node = pair?.key ?? this.#document.getIn(fieldPath.slice(0, length), true);
      if (isNode(node) && node.range) return this.#formatLocation(node.range[0]);
    }
    return this.path;
  }

  #formatLocation(offset: number): string {
    return `${this.path}:${this.#lineCounter.linePos(offset).line}`;
  }
}
