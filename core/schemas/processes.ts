/** Request schemas for processes, files and session tokens. The HTTP routes and the MCP tools share them. */
import { z } from "zod";
import { DEFAULT, MAX } from "../limits.ts";
import {
  createLineSchema,
  createListSchema,
  createSecondsSchema,
  createTextSchema,
  credentialEnvSchema,
  envInputSchema,
  fileModeSchema,
  getUtf8ByteLength,
  pathSchema,
  scriptSchema,
} from "./fields.ts";

/** The MCP tools, which are also the permissions that a session token can have. */
export const TOOL_NAMES = [
  "start_process",
  "get_process_output",
  "wait_for_process",
  "kill_process",
  "release_process",
  "list_processes",
  "execute_command",
  "execute_code",
  "read_file",
  "write_file",
] as const;

export type ToolName = (typeof TOOL_NAMES)[number];

const stdinSchema = z.string().refine((value) => getUtf8ByteLength(value) <= MAX.stdinBytes, "must be at most 1MiB");

export const startProcessSchema = z.strictObject({
  command: scriptSchema.describe("A shell script or, if args is set, the program to run"),
  args: createListSchema(createTextSchema(MAX.argumentBytes))
    .nullish()
    .describe("The program's arguments. If set, the command runs without a shell."),
  cwd: pathSchema.nullish().describe("The working directory: absolute, or relative to the session's working directory"),
  env: envInputSchema.nullish().describe("Additional environment variables"),
  credential_env: credentialEnvSchema.nullish().describe("Credentials to inject as environment variables"),
  stdin: stdinSchema.nullish().describe("Text to write to stdin, which is empty by default"),
  timeout_seconds: createSecondsSchema(MAX.timeoutSeconds)
    .nullish()
    .describe("Kill the process after this many seconds"),
  output_limit: z
    .int()
    .min(0)
    .max(MAX.outputBytes)
    .default(DEFAULT.outputBytes)
    .describe("The maximum number of bytes to retain from the end of stdout, and of stderr"),
});

export const execSchema = startProcessSchema.extend({
  timeout_seconds: createSecondsSchema(MAX.timeoutSeconds)
    .default(DEFAULT.execTimeoutSeconds)
    .describe("Kill the process after this many seconds"),
});

/** Omits `env` and `cwd`, because either one could make the approved code load unapproved code. */
export const runArtifactSchema = execSchema
  .pick({ args: true, stdin: true, timeout_seconds: true, output_limit: true })
  .extend({
    artifact_id: createLineSchema(128),
    entrypoint: pathSchema,
    ticket: createLineSchema(512).nullish(),
  });

export const executeCodeSchema = execSchema.omit({ command: true, args: true, stdin: true }).extend({
  language: z.enum(["python", "node", "shell"]),
  code: scriptSchema,
});

/** Matches an output cursor, `STDOUT_OFFSET.STDERR_OFFSET`. */
export const OUTPUT_CURSOR_PATTERN = /^(\d{1,15})\.(\d{1,15})$/;

export const outputQueryFields = {
  cursor: z
    .string()
    .regex(OUTPUT_CURSOR_PATTERN, "must be the cursor of an earlier response")
    .optional()
    .describe("The cursor of an earlier response. Only the output after it is returned."),
  filter_lines: z
    .string()
    .max(1000)
    .superRefine((pattern, context) => {
      try {
        new RegExp(pattern);
      } catch (error) {
        context.addIssue({
          code: "custom",
          message: `is not a regular expression (${String(error).split(": ").at(-1)})`,
        });
      }
    })
    .optional()
    .describe("Return only the lines that match this JavaScript regular expression"),
};

export const waitForProcessSchema = z.strictObject({
  timeout_seconds: z
    .number()
    .min(0)
    .max(MAX.waitSeconds)
    .default(DEFAULT.waitSeconds)
    .describe("Return after this many seconds, even if the process is still running"),
  ...outputQueryFields,
});

export const fileFields = {
  path: pathSchema.describe("Absolute, or relative to the session's working directory"),
  mode: fileModeSchema.optional(),
};

export const createTokenSchema = z.strictObject({
  ttl_seconds: createSecondsSchema(MAX.ttlSeconds).default(DEFAULT.tokenTtlSeconds),
  tools: z.array(z.enum(TOOL_NAMES)).max(100).nullish(),
  credential_ids: createListSchema(createLineSchema(128)).nullish(),
});

export type ProcessRequest = z.output<typeof startProcessSchema>;
export type ExecInput = z.input<typeof execSchema>;
export type RunArtifactRequest = z.output<typeof runArtifactSchema>;
export type OutputQuery = z.output<z.ZodObject<typeof outputQueryFields>>;
export type CreateTokenInput = z.input<typeof createTokenSchema>;
