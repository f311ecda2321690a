/** Request schemas for environments, sessions and hosts. */
import { z } from "zod";
import { MAX } from "../limits.ts";
import { configSchema } from "./config.ts";
import {
  createLineSchema,
  createListSchema,
  createSecondsSchema,
  createTextSchema,
  createUnsupportedFieldSchema,
  metadataInputSchema,
  metadataPatchSchema,
} from "./fields.ts";
import { resourceSchema } from "./resources.ts";
import { setupStepSchema } from "./steps.ts";

/** The validation message for a field or route of a vendor's API that requires model inference. */
export const INFERENCE_UNSUPPORTED_MESSAGE = "Berth runs no model; it prepares sandboxes";

export const createEnvironmentSchema = z.strictObject({
  name: createLineSchema(256),
  description: createTextSchema(4096).nullish(),
  metadata: metadataInputSchema.nullish(),
  scope: z
    .literal("organization", { error: "must be organization: an environment is available to its whole tenant" })
    .nullish(),
  config: configSchema.nullish(),
});

export const updateEnvironmentSchema = createEnvironmentSchema.extend({
  name: createLineSchema(256).nullish(),
  // For environments only, Anthropic's API also deletes a key whose value is the empty string.
  metadata: metadataPatchSchema
    .overwrite((values) => Object.fromEntries(Object.entries(values).map(([key, value]) => [key, value || null])))
    .nullish(),
});

const agentReferenceSchema = z.strictObject({
  type: z.literal("agent"),
  id: createLineSchema(256),
  version: z.int().min(1).nullish(),
});

export const emptyVaultIdsSchema = z
  .array(z.unknown())
  .max(
    0,
    "is not supported: it requires that the sandbox receives only a placeholder, but Berth injects the real values",
  )
  .nullish();

export const createSessionSchema = z
  .strictObject({
    environment_id: createLineSchema(128).nullish(),
    config: configSchema.nullish(),
    resources: createListSchema(resourceSchema).nullish(),
    post_create_command: setupStepSchema.nullish(),
    agent: z
      .union([createLineSchema(256), agentReferenceSchema], { error: 'must be a string, or {type: "agent", id}' })
      .nullish(),
    title: createLineSchema(500).nullish(),
    metadata: metadataInputSchema.nullish(),
    ttl_seconds: createSecondsSchema(MAX.ttlSeconds).nullish(),
    idle_timeout_seconds: createSecondsSchema(MAX.ttlSeconds).nullish(),
    vault_ids: emptyVaultIdsSchema,
    initial_events: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
    budget: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
    async_tools: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
  })
  .refine(({ environment_id, config }) => environment_id != null || config != null, {
    path: ["environment_id"],
    error: "is required unless config is set",
  });

export const updateSessionSchema = z.strictObject({
  title: createLineSchema(500).nullish(),
  metadata: metadataPatchSchema.nullish(),
  vault_ids: emptyVaultIdsSchema,
  agent: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
  budget: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
});

export const resolveSessionSchema = z.strictObject({
  action: z.enum(["retry", "skip", "recreate", "fail"]),
  step_id: createLineSchema(128).nullish(),
  attempt: z.int().min(0).nullish(),
});

export const extendSessionSchema = z.strictObject({ ttl_seconds: createSecondsSchema(MAX.ttlSeconds) });

export const drainHostSchema = z.strictObject({ deadline_seconds: z.int().min(0).max(MAX.ttlSeconds).nullish() });

export type CreateEnvironmentRequest = z.output<typeof createEnvironmentSchema>;
export type CreateEnvironmentInput = z.input<typeof createEnvironmentSchema>;
export type CreateSessionRequest = z.output<typeof createSessionSchema>;
export type UpdateSessionRequest = z.output<typeof updateSessionSchema>;
export type ResolveRequest = z.output<typeof resolveSessionSchema>;

export type CreateSessionInput = z.input<typeof createSessionSchema>;
export type ResolveInput = z.input<typeof resolveSessionSchema>;
