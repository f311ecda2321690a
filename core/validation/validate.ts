/** Validates input against a zod schema, with error messages of the form `field: cause`. */
import type { z } from "zod";
import { ApiError } from "../errors.ts";
import { formatSuggestion } from "./suggestions.ts";

export interface ValidationIssue {
  path: PropertyKey[];
  /** A predicate whose subject is the field, such as `must not be empty`. */
  cause: string;
}

const MAX_ISSUES_IN_MESSAGE = 5;
/** Limits the cost of computing suggestions for a request with many unknown fields. */
const MAX_SUGGESTIONS = 10;

/** Formats `["config", "setup_commands", 0]` as `config.setup_commands[0]`, and an empty path as `body`. */
export function formatFieldPath(path: readonly PropertyKey[]): string {
  const segments = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key).slice(0, 80)}`));
  return segments.join("").replace(/^\./, "") || "body";
}

/** Returns the shape of an object schema, unwrapping optional and nullable ones. Returns `{}` for other schemas. */
function getObjectShape(schema: unknown): Record<string, unknown> {
  const { shape, innerType } = (schema as { def?: { shape?: Record<string, unknown>; innerType?: unknown } }).def ?? {};
  return shape ?? (innerType ? getObjectShape(innerType) : {});
}

/** Returns the field names of an object schema, and those of its nested objects as `parent.child`. */
const listFieldPaths = (schema: unknown) =>
  Object.entries(getObjectShape(schema)).flatMap(([name, fieldSchema]) => [
    name,
    ...Object.keys(getObjectShape(fieldSchema)).map((childName) => `${name}.${childName}`),
  ]);

/** Suggests a nested field with the same name as `unknownKey`, or else a similarly named field at the same level. */
function formatFieldSuggestion(unknownKey: string, fieldPaths: string[]): string {
  const nestedPath = fieldPaths.find((path) => path.endsWith(`.${unknownKey}`));
  if (nestedPath) return ` (did you mean ${nestedPath}?)`;
  const siblingNames = fieldPaths.filter((path) => !path.includes("."));
  return formatSuggestion(unknownKey, siblingNames);
}

/** Converts one zod issue. An `unrecognized_keys` issue becomes one issue per key. */
function convertZodIssue(issue: z.core.$ZodIssue, issueIndex: number): ValidationIssue[] {
  if (issue.code === "unrecognized_keys") {
    return issue.keys.map((key, keyIndex) => {
      const suggestion =
        issueIndex + keyIndex < MAX_SUGGESTIONS ? formatFieldSuggestion(key, issue.message.split(" ")) : "";
      return { path: [...issue.path, key], cause: `is not a known field${suggestion}` };
    });
  }
  const { message } = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
  return [{ path: issue.path, cause: message }];
}

function getJsonTypeName(value: unknown): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}

function formatEnumCause(allowedValues: readonly unknown[], input: unknown): string {
  const suggestion = typeof input === "string" ? formatSuggestion(input, allowedValues.map(String)) : "";
  return `must be one of: ${allowedValues.join(", ")}${suggestion}`;
}

/** Returns the `cause` of a zod issue. It never includes the input value, which may be confidential. */
const formatIssueCause: z.core.$ZodErrorMap = (issue) => {
  const unit = issue.origin === "string" ? " characters" : issue.origin === "array" ? " entries" : "";
  switch (issue.code) {
    case "invalid_type": {
      if (issue.input === undefined) return "is required";
      const expectedType = issue.expected === "record" ? "object" : issue.expected;
      if (expectedType === "int") return "must be an integer";
      return `must be of type ${expectedType}, not ${getJsonTypeName(issue.input)}`;
    }
    case "too_small":
      if (unit && issue.minimum === 1) return "must not be empty";
      return `must ${unit ? "have" : "be"} at least ${issue.minimum}${unit}`;
    case "too_big":
      return `must ${unit ? "have" : "be"} at most ${issue.maximum}${unit}`;
    case "invalid_value":
      return formatEnumCause(issue.values, issue.input);
    case "invalid_union": {
      if (!Array.isArray(issue.options)) return undefined;
      return formatEnumCause(issue.options.filter(Boolean), Object(issue.input)[String(issue.discriminator)]);
    }
    // Only the error map has access to the schema, so it passes the valid field paths to `convertZodIssue` as the
    // message.
    case "unrecognized_keys":
      return listFieldPaths(issue.inst).join(" ");
    default:
      return undefined;
  }
};

/** An `invalid_request` error with one or more issues. `field` is the path of the first issue. */
export class SchemaValidationError extends ApiError {
  readonly issues: ValidationIssue[];

  constructor(issues: ValidationIssue[]) {
    const messages = issues
      .slice(0, MAX_ISSUES_IN_MESSAGE)
      .map(({ path, cause }) => `${formatFieldPath(path)}: ${cause}`);
    if (issues.length > MAX_ISSUES_IN_MESSAGE) messages.push(`and ${issues.length - MAX_ISSUES_IN_MESSAGE} more`);
    super("invalid_request", messages.join("; "), formatFieldPath(issues[0]?.path ?? []));
    this.issues = issues;
  }
}

/** Returns the parsed `input`, or throws `SchemaValidationError`. */
export function validateInput<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const result = schema.safeParse(input, { error: formatIssueCause });
  if (!result.success) throw new SchemaValidationError(result.error.issues.flatMap(convertZodIssue));
  return result.data;
}
