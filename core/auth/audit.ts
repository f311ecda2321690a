/** Extracts the non-confidential parts of a request for the audit log. */
import { splitInstructions } from "../config/dockerfile.ts";
import type { AuditDetails } from "../schemas/responses/audit.ts";

type Scalar = string | number | boolean;

/** The maximum total length of one entry's detail values. Longer details are truncated and marked `truncated`. */
export const MAX_AUDIT_DETAIL_CHARACTERS = 32_768;

/**
 * The request fields that are recorded verbatim. This is an allow-list, so a new field is not recorded until it is
 * added here. Fields that can be long come last, so that they are truncated first.
 */
const AUDITED_FIELDS = [
  ...["action", "step_id", "attempt", "environment_id", "environment_template_id", "artifact_id", "process_id"],
  ...["owner", "role", "tenant", "max_sessions", "name", "display_name", "ttl_seconds", "deadline_seconds"],
  ...["type", "port", "language", "events", "tools", "credential_ids", "hosts", "allowed_hosts"],
  ...["path", "format", "cwd", "entrypoint", "command", "code", "args"],
];

const isScalar = (value: unknown): value is Scalar => ["string", "number", "boolean"].includes(typeof value);

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const getFields = (value: unknown) => (isRecord(value) ? value : {});

const mapIfArray = (value: unknown, mapItem: (item: unknown) => unknown) =>
  Array.isArray(value) ? value.map(mapItem) : undefined;

/** A step is a command string, or an object with a `command`. */
const getStepCommand = (step: unknown) => getFields(step).command ?? step;

/**
 * Returns the details to record for a request whose `input` has not been validated. They never include the values of
 * environment variables or credentials, file contents or stdin.
 */
export function extractAuditDetails(input: unknown): AuditDetails {
  const request = getFields(input);
  const config = getFields(request.config ?? request.environment ?? request);
  return truncateDetails([
    ["credential_env", mapIfArray(request.credential_env, (item) => getFields(item).credential_id)],
    ["stdin_characters", typeof request.stdin === "string" ? request.stdin.length : undefined],
    ["image", config.image],
    ...AUDITED_FIELDS.map((name): [string, unknown] => [name, request[name]]),
    ["post_create_command", getStepCommand(request.post_create_command)],
    ["dockerfile_commands", mapIfArray(config.dockerfile_commands, redactDockerfileSource)],
    ["setup_commands", mapIfArray(config.setup_commands, getStepCommand)],
    ["env_names", request.env ? Object.keys(getFields(request.env)) : undefined],
  ]);
}

/** Keeps the scalars and arrays of scalars among `fields`, in order, up to `MAX_AUDIT_DETAIL_CHARACTERS`. */
function truncateDetails(fields: [name: string, value: unknown][]): AuditDetails {
  const details: AuditDetails = {};
  let remainingCharacters = MAX_AUDIT_DETAIL_CHARACTERS;

  /** Returns `value` or a prefix of it, as a one-element array, or an empty array if no characters remain. */
  function truncateValue(value: Scalar): Scalar[] {
    const text = String(value);
    const availableCharacters = remainingCharacters;
    // Each value costs one extra character. Otherwise an array could contain any number of empty strings.
    remainingCharacters -= text.length + 1;
    if (remainingCharacters >= 0) return [value];
    details.truncated = true;
    return availableCharacters > 1 ? [text.slice(0, availableCharacters - 1)] : [];
  }

  for (const [name, value] of fields) {
    if (Array.isArray(value)) {
      const items = value.filter(isScalar).flatMap(truncateValue);
      details[name] = items;
    } else if (isScalar(value)) {
      const [scalar] = truncateValue(value);
      if (scalar !== undefined) details[name] = scalar;
    }
  }
  return details;
}

/**
 * Reduces each ENV instruction to its keyword. Unrecognized lines are redacted completely, because they may be an ARG
 * or the continuation of an ENV.
 */
function redactDockerfileSource(source: unknown): string | undefined {
  if (typeof source !== "string") return undefined;
  const redactedLines = splitInstructions(source).map((line) => {
    if (/^(RUN|USER|WORKDIR)\s/i.test(line)) return line;
    return /^ENV\s/i.test(line) ? "ENV" : "…";
  });
  return redactedLines.join("\n");
}
