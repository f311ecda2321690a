/** The responses of the OpenAI dialect. They follow the conventions in `core/schemas/responses/common.ts`. */
import { z } from "zod";
import { emptyListSchema, stringMapSchema } from "../../core/schemas/responses/common.ts";

const unixTimeSchema = z.int().describe("Unix time in seconds");
const stringListSchema = z.array(z.string());

const createIdentityFields = <ObjectType extends string>(objectType: ObjectType) => ({
  id: z.string(),
  object: z.literal(objectType),
});

const createDeletedSchema = <ObjectType extends string>(objectType: ObjectType) =>
  z.strictObject({ ...createIdentityFields(objectType), deleted: z.literal(true) });

const createListFields = <Item extends z.ZodType>(itemSchema: Item) => ({
  object: z.literal("list"),
  data: z.array(itemSchema),
  has_more: z.boolean(),
});

/** Returns the schema of one page of a list that is paginated with `after`, which takes the `last_id` of a page. */
export const createOpenAiListSchema = <Item extends z.ZodType>(itemSchema: Item) =>
  z.strictObject({ ...createListFields(itemSchema), first_id: z.string().nullable(), last_id: z.string().nullable() });

export type OpenAiList<Item> = z.output<ReturnType<typeof createOpenAiListSchema<z.ZodType<Item>>>>;

const inlineFileSchema = z.strictObject({ type: z.literal("inline"), path: z.string(), size_bytes: z.int() });
const fileReferenceSchema = z.strictObject({ type: z.literal("file_id"), path: z.string(), file_id: z.string() });

/** The files with which an environment was created. */
const mountedFilesSchema = z.array(
  z.union([
    inlineFileSchema.extend({ id: z.string() }),
    fileReferenceSchema.extend({ id: z.string(), size_bytes: z.int() }),
  ]),
);

const hostedConfigSchema = z.strictObject({
  packages: z.strictObject({ system: stringListSchema, python: stringListSchema, npm: stringListSchema }),
  network: z.strictObject({ access: z.enum(["enabled", "disabled", "restricted"]), allowed_domains: stringListSchema }),
  files: z.array(z.union([inlineFileSchema, fileReferenceSchema])),
});

export type OpenAiHostedConfig = z.output<typeof hostedConfigSchema>;

const emptyCapabilityFields = {
  skills: emptyListSchema,
  plugins: emptyListSchema,
  capability_directories: emptyListSchema,
};

export const openAiTemplateSchema = z
  .strictObject({
    ...createIdentityFields("agent.environment.template"),
    name: z.string().nullable(),
    ...hostedConfigSchema.shape,
    ...emptyCapabilityFields,
    created_at: unixTimeSchema,
    updated_at: unixTimeSchema,
  })
  .meta({ id: "OpenAITemplate" });

export type OpenAiTemplate = z.output<typeof openAiTemplateSchema>;

export const openAiTemplateDeletedSchema = createDeletedSchema("agent.environment.template.deleted");

export const openAiEnvironmentSchema = z
  .strictObject({
    ...createIdentityFields("agent.environment"),
    type: z.literal("openai_hosted"),
    status: z.enum(["pending", "ready", "connected", "failed", "expired"]),
    files: mountedFilesSchema,
    skills: emptyListSchema,
    plugins: emptyListSchema,
  })
  .meta({ id: "OpenAIEnvironment" });

export type OpenAiEnvironment = z.output<typeof openAiEnvironmentSchema>;

/** A file in a running sandbox. */
export const openAiEnvironmentFileSchema = z
  .strictObject({
    object: z.literal("agent.environment.file"),
    environment_id: z.string(),
    path: z.string(),
    size_bytes: z.int(),
  })
  .meta({ id: "OpenAIEnvironmentFile" });

export type OpenAiEnvironmentFile = z.output<typeof openAiEnvironmentFileSchema>;

export const openAiEnvironmentFileListSchema = z.strictObject({
  ...createListFields(openAiEnvironmentFileSchema),
  next: z.string().nullable().describe("Pass this as page to get the next page"),
});

export type OpenAiEnvironmentFileList = z.output<typeof openAiEnvironmentFileListSchema>;

/** The fields after `instructions` are constants that OpenAI's SDK requires. */
const sessionAgentSchema = z.strictObject({
  id: z.string(),
  model: z.string(),
  name: z.string().nullable(),
  instructions: z.string().nullable(),
  multi_agent: z.strictObject({ enabled: z.literal(false), max_concurrent_subagents: z.null() }),
  reasoning: z.strictObject({ effort: z.null(), summary: z.null() }),
  service_tier: z.literal("auto"),
  text: z.strictObject({ format: z.strictObject({ type: z.literal("text") }), verbosity: z.literal("medium") }),
  tools: emptyListSchema,
});

export const openAiSessionSchema = z
  .strictObject({
    ...createIdentityFields("agent.session"),
    status: z.enum(["idle", "failed"]),
    error: z.string().nullable(),
    environment: z.strictObject({
      id: z.string(),
      type: z.literal("openai_hosted"),
      ...hostedConfigSchema.shape,
      files: mountedFilesSchema,
      container_size: z.enum(["small", "medium", "large"]).nullable(),
      ...emptyCapabilityFields,
    }),
    agent: sessionAgentSchema,
    metadata: stringMapSchema,
    created_at: unixTimeSchema,
    last_active_at: unixTimeSchema,
    expires_after: z.strictObject({ anchor: z.literal("last_active_at"), minutes: z.int() }).nullable(),
    vault_ids: emptyListSchema,
    required_actions: emptyListSchema,
    usage: z.null(),
    spend_control: z.strictObject({ limit: z.null(), consumed: z.null() }),
  })
  .meta({ id: "OpenAISession" });

export type OpenAiSession = z.output<typeof openAiSessionSchema>;

export const openAiSessionDeletedSchema = createDeletedSchema("agent.session.deleted");

/** An uploaded file. */
export const openAiFileSchema = z
  .strictObject({
    ...createIdentityFields("file"),
    filename: z.string(),
    bytes: z.int(),
    purpose: z.enum(["user_data", "assistants"]),
    status: z.literal("processed"),
    created_at: unixTimeSchema,
    expires_at: unixTimeSchema.optional(),
  })
  .meta({ id: "OpenAIFile" });

export type OpenAiFile = z.output<typeof openAiFileSchema>;

export const openAiFileDeletedSchema = createDeletedSchema("file");
