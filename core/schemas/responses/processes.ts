import { z } from "zod";
import { createIdentityFields, timestampSchema } from "./common.ts";

const processOutputSchema = z.strictObject({
  stdout: z.string(),
  stderr: z.string(),
  stdout_base64: z.string().optional().describe("Present if stdout is not valid UTF-8"),
  stderr_base64: z.string().optional().describe("Present if stderr is not valid UTF-8"),
  truncated: z.boolean().describe("Whether earlier output was dropped"),
});

export type ProcessOutput = z.output<typeof processOutputSchema>;

export const execResultResponseSchema = z
  .strictObject({ exit_code: z.int(), ...processOutputSchema.shape, timed_out: z.boolean(), oom_killed: z.boolean() })
  .meta({ id: "ExecResult" });

export type ExecResult = z.output<typeof execResultResponseSchema>;

export const processResponseSchema = z
  .strictObject({
    ...createIdentityFields("process"),
    command: z.string(),
    args: z.array(z.string()).nullable(),
    state: z
      .enum(["running", "exited", "lost"])
      .describe("A process is lost if its sandbox or its run journal entry disappeared before it exited"),
    exit_code: z.int().nullable(),
    timed_out: z.boolean(),
    oom_killed: z.boolean(),
    created_at: timestampSchema,
    ended_at: timestampSchema.nullable(),
  })
  .meta({ id: "Process" });

export type Process = z.output<typeof processResponseSchema>;
export type ProcessState = Process["state"];

/** The second variant is returned if an idempotent start request is repeated after its process was released. */
export const startProcessResponseSchema = z.union([
  processResponseSchema,
  z.strictObject({ ...createIdentityFields("process"), state: z.literal("released") }),
]);

export type StartProcessResponse = z.output<typeof startProcessResponseSchema>;

/** A process together with its output. */
export const processReportResponseSchema = z
  .strictObject({
    ...processResponseSchema.shape,
    ...processOutputSchema.shape,
    cursor: z.string().describe("Pass this in a later request to get only newer output"),
  })
  .meta({ id: "ProcessReport" });

export type ProcessReport = z.output<typeof processReportResponseSchema>;

export const processReleasedResponseSchema = z.strictObject(createIdentityFields("process_released"));

export type ProcessReleasedResponse = z.output<typeof processReleasedResponseSchema>;
