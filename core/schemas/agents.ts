/** Request schemas for agents. Berth stores an agent for the caller's own harness, and does not interpret it. */
import { z } from "zod";
import { KiB } from "../limits.ts";
import {
  createLineSchema,
  createTextSchema,
  createUnsupportedFieldSchema,
  getUtf8ByteLength,
  metadataInputSchema,
  metadataPatchSchema,
} from "./fields.ts";
import { INFERENCE_UNSUPPORTED_MESSAGE } from "./requests.ts";

/** Returns a schema for a list of objects that are stored as they are sent, and only need a `type`. */
const createOpaqueListSchema = (maxLength: number) =>
  z
    .array(z.looseObject({ type: createLineSchema(64) }))
    .max(maxLength)
    .refine((items) => getUtf8ByteLength(JSON.stringify(items)) <= 256 * KiB, "must be at most 256KiB");

const effortSchema = z.union([createLineSchema(64), z.strictObject({ type: createLineSchema(64) })], {
  error: "must be a string, or an object with a type",
});

const modelSchema = z.union(
  [
    createLineSchema(256).transform((id) => ({ id })),
    z.strictObject({
      id: createLineSchema(256),
      effort: effortSchema.nullish(),
      inference_geo: createLineSchema(64).nullish(),
      speed: createLineSchema(64).nullish(),
    }),
  ],
  { error: "must be a model name, or an object with an id" },
);

export const createAgentSchema = z.strictObject({
  name: createLineSchema(256),
  model: modelSchema,
  description: createTextSchema(4096).nullish(),
  system: createTextSchema(256 * KiB).nullish(),
  tools: createOpaqueListSchema(256).nullish(),
  skills: createOpaqueListSchema(64).nullish(),
  mcp_servers: createOpaqueListSchema(20).nullish(),
  metadata: metadataInputSchema.nullish(),
  multiagent: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
  execution_identity: z
    .strictObject({
      type: z.literal("service_account", { error: "must be service_account; Berth does not assume roles" }),
    })
    .nullish(),
});

export const updateAgentSchema = createAgentSchema.partial().extend({
  metadata: metadataPatchSchema.nullish(),
  version: z.int().min(1).optional().describe("Reject the update unless this is the agent's latest version"),
});

export type AgentDefinition = z.output<typeof createAgentSchema>;
