/** The requests of the OpenAI dialect. They are validated before translation, so errors use OpenAI's field names. */
import { z } from "zod";
import { isPathWithin } from "../../core/exec/paths.ts";
import { DEFAULT, GiB, MAX } from "../../core/limits.ts";
import { configSchema, hostRuleSchema } from "../../core/schemas/config.ts";
import {
  absolutePathSchema,
  base64Schema,
  createLineSchema,
  createListSchema,
  createTextSchema,
  createUnsupportedFieldSchema,
  envInputSchema,
  metadataInputSchema,
  mountPathSchema,
} from "../../core/schemas/fields.ts";
import { emptyVaultIdsSchema, INFERENCE_UNSUPPORTED_MESSAGE } from "../../core/schemas/requests.ts";
import { setupStepSchema } from "../../core/schemas/steps.ts";
import { createNumberParam, paginationParams } from "../http/query-params.ts";

/** The resource limits for each value of `container_size`. `memory` is in bytes. */
export const CONTAINER_SIZES = {
  small: { cpus: 1, memory: GiB },
  medium: { cpus: DEFAULT.cpus, memory: DEFAULT.memoryBytes },
  large: { cpus: 4, memory: 16 * GiB },
};

/** Creates the schema of an unsupported list field, which may only be empty, null or absent. */
const createEmptyListSchema = (errorMessage: string) => z.array(z.unknown()).max(0, errorMessage).nullish();
const inferenceFieldSchema = createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE);

const workspaceFilePathSchema = mountPathSchema.refine(
  (path) => isPathWithin(DEFAULT.cwd, path) && path !== DEFAULT.cwd,
  `must be inside ${DEFAULT.cwd}`,
);

export const hostedFileSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("inline"), path: workspaceFilePathSchema, data: base64Schema }),
  z.strictObject({ type: z.literal("file_id"), path: workspaceFilePathSchema, file_id: createLineSchema(128) }),
]);

const networkSchema = z
  .strictObject({
    access: z.enum(["enabled", "disabled", "restricted"]),
    allowed_domains: z.array(hostRuleSchema).max(100).nullish(),
    blocked_domains: createEmptyListSchema("cannot be enforced; list the allowed domains in allowed_domains"),
  })
  .superRefine(({ access, allowed_domains }, context) => {
    if ((access === "restricted") === Boolean(allowed_domains?.length)) return;
    const message = access === "restricted" ? "is required when access is restricted" : "requires access: restricted";
    context.addIssue({ code: "custom", path: ["allowed_domains"], message });
  });

const packageListSchema = configSchema.shape.packages.unwrap().unwrap().shape.apt;

const hostedConfigFields = {
  setup_commands: createListSchema(
    z.strictObject({ command: setupStepSchema.out.shape.command, cwd: absolutePathSchema.nullish() }),
  ).nullish(),
  packages: z.strictObject({ system: packageListSchema, python: packageListSchema, npm: packageListSchema }).nullish(),
  env: envInputSchema.nullish(),
  files: createListSchema(hostedFileSchema).nullish(),
  network: networkSchema.nullish(),
  skills: createEmptyListSchema(INFERENCE_UNSUPPORTED_MESSAGE),
  plugins: createEmptyListSchema(INFERENCE_UNSUPPORTED_MESSAGE),
  capability_directories: createEmptyListSchema(INFERENCE_UNSUPPORTED_MESSAGE),
  desktop: z
    .strictObject({ enabled: z.literal(false, { error: "must be false; a sandbox has no desktop" }) })
    .nullish(),
};

export const templateRequestSchema = z.strictObject({ name: createLineSchema(256).nullish(), ...hostedConfigFields });

const hostedEnvironmentSchema = z.strictObject({
  type: z.literal("openai_hosted", { error: "must be openai_hosted, because Berth creates the sandbox" }),
  environment_template_id: createLineSchema(128).nullish(),
  container_size: z.enum(["small", "medium", "large"]).nullish(),
  ...hostedConfigFields,
});

export const createHostedEnvironmentSchema = z.strictObject({
  environment: hostedEnvironmentSchema,
  vault_ids: emptyVaultIdsSchema,
});

const sessionEnvironmentSchema = hostedEnvironmentSchema
  .extend({ environment_id: createLineSchema(128).nullish() })
  .superRefine(({ type: _, environment_id, ...rest }, context) => {
    const [conflictingField] = Object.entries(rest).find(([, value]) => value != null) ?? [];
    if (environment_id && conflictingField)
      context.addIssue({ code: "custom", path: [conflictingField], message: "cannot be combined with environment_id" });
  });

/** Agent metadata for the caller's own agent loop. Berth stores it and does not act on it. */
const agentSchema = z.strictObject({
  id: createLineSchema(256).nullish(),
  model: createLineSchema(256).nullish(),
  name: createLineSchema(256).nullish(),
  instructions: createTextSchema(MAX.commandBytes).nullish(),
  tools: createEmptyListSchema(INFERENCE_UNSUPPORTED_MESSAGE),
  reasoning: inferenceFieldSchema,
  text: inferenceFieldSchema,
  multi_agent: inferenceFieldSchema,
  service_tier: inferenceFieldSchema,
  compaction: inferenceFieldSchema,
});

export const updateHostedSessionSchema = z.strictObject({
  metadata: metadataInputSchema.nullish(),
  expires_after: z
    .strictObject({
      anchor: z.literal("last_active_at"),
      minutes: z
        .int()
        .min(1)
        .max(MAX.ttlSeconds / 60),
    })
    .nullish(),
  vault_ids: emptyVaultIdsSchema,
  agent: inferenceFieldSchema,
  access_programs: inferenceFieldSchema,
  prompt_cache_options: inferenceFieldSchema,
  review: inferenceFieldSchema,
  spend_control: inferenceFieldSchema,
});

export const createHostedSessionSchema = updateHostedSessionSchema.extend({
  environment: sessionEnvironmentSchema,
  agent: agentSchema.nullish(),
  agent_id: createLineSchema(256).nullish(),
  stream: z.boolean().nullish().describe("Respond with a stream of the session's events, until its setup ends"),
  stream_options: z.strictObject({ include_obfuscation: z.literal(false, { error: "must be false" }) }).nullish(),
  input: inferenceFieldSchema,
  events: createEmptyListSchema(INFERENCE_UNSUPPORTED_MESSAGE),
});

/** Returns OpenAI's pagination parameters, with `limit` at most `maxLimit`. */
export const buildListQuery = (maxLimit = 100) => ({
  limit: createNumberParam(z.int().min(1).max(maxLimit)).default(DEFAULT.pageSize),
  after: z
    .string()
    .regex(/^[a-z]+_[0-9a-z]{26}$/, "must be the id of an item of this list")
    .optional(),
  order: paginationParams.order,
});

export type TemplateRequest = z.output<typeof templateRequestSchema>;
export type HostedEnvironmentRequest = z.output<typeof hostedEnvironmentSchema>;
export type UpdateHostedSessionRequest = z.output<typeof updateHostedSessionSchema>;
export type CreateHostedSessionRequest = z.output<typeof createHostedSessionSchema>;
