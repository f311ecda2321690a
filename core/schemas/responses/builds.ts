/** An environment's builds and its pool. */
import { z } from "zod";
import { createIdentityFields, timestampSchema } from "./common.ts";
import { sessionErrorResponseSchema, stepResponseSchema } from "./sessions.ts";

/** One run of an environment's cached stage on one host. */
export const buildResponseSchema = z
  .strictObject({
    ...createIdentityFields("build"),
    state: z.enum(["building", "succeeded", "failed", "cancelled"]),
    environment_id: z.string().nullable(),
    host: z.string(),
    steps: z.array(stepResponseSchema),
    error: sessionErrorResponseSchema.nullable(),
    workflow_url: z.string().nullable(),
    created_at: timestampSchema,
    ended_at: timestampSchema.nullable(),
  })
  .meta({ id: "Build" });

export type Build = z.output<typeof buildResponseSchema>;

export const poolResponseSchema = z
  .strictObject({
    type: z.literal("pool"),
    environment_id: z.string(),
    size: z.int(),
    ready: z.int(),
    error: z.string().nullable().describe("Why the most recent pooled sandbox failed to start"),
  })
  .meta({ id: "Pool" });

export type Pool = z.output<typeof poolResponseSchema>;
