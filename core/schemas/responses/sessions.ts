import { z } from "zod";
import { PHASE_BY_FAILURE_CODE } from "../../errors.ts";
import { PHASES, SESSION_STATUSES, STEP_KINDS, STEP_STATES, TERMINATION_REASONS } from "../../session/phases.ts";
import { agentVersionResponseSchema } from "./agents.ts";
import {
  archivableTimestampFields,
  createIdentityFields,
  createKeyEnumSchema,
  createPageSchema,
  emptyListSchema,
  stringMapSchema,
  timestampSchema,
} from "./common.ts";
import { networkDenialResponseSchema, networkingResponseSchema } from "./networking.ts";
import { sessionResourceResponseSchema } from "./resources.ts";

export const stepResponseSchema = z
  .strictObject({
    id: z.string(),
    kind: z.enum(STEP_KINDS),
    name: z.string(),
    state: z.enum(STEP_STATES),
    exit_code: z.int().nullable(),
    attempt: z.int().describe("0 until the step first starts"),
    started_at: timestampSchema.nullable(),
    ended_at: timestampSchema.nullable(),
  })
  .meta({ id: "Step" });

export type Step = z.output<typeof stepResponseSchema>;

export const sessionErrorResponseSchema = z
  .strictObject({
    code: createKeyEnumSchema(PHASE_BY_FAILURE_CODE),
    message: z.string(),
    step_id: z.string().nullable(),
    step_name: z.string().nullable(),
    exit_code: z.int().nullable(),
    output: z.string().describe("The tail of the step's log"),
    denials: z.array(networkDenialResponseSchema).describe("What the network policy denied while the step ran"),
  })
  .meta({ id: "SessionError" });

export type SessionError = z.output<typeof sessionErrorResponseSchema>;

const cacheMissCodeSchema = z.enum(["first_build", "changed", "expired", "evicted", "not_cacheable"]);

export type CacheMissCode = z.output<typeof cacheMissCodeSchema>;

/** How much of a session's stage came from the cache. */
export const cacheReportResponseSchema = z
  .strictObject({
    status: z.enum(["hit", "partial", "miss", "off"]).describe("With off, the stage ran in the session's own sandbox"),
    cached_steps: z.int(),
    built_at: timestampSchema.nullable().describe("When the oldest cached step ran"),
    age_seconds: z.number().nullable().describe("Seconds from built_at to the start of the session"),
    miss_reason: z.strictObject({ code: cacheMissCodeSchema, message: z.string() }).nullable(),
  })
  .meta({ id: "CacheReport" });

export type CacheReport = z.output<typeof cacheReportResponseSchema>;

/** The fields that Berth adds to Anthropic's session object. */
const sessionExtrasSchema = z.strictObject({
  phase: z.enum(PHASES),
  steps: z.array(stepResponseSchema),
  error: sessionErrorResponseSchema.nullable(),
  sandbox: z
    .strictObject({
      id: z.string().nullable(),
      host: z.string(),
      image_digest: z.string().nullable(),
      warm: z.boolean().describe("Whether the sandbox came from a pool"),
    })
    .nullable(),
  cache: cacheReportResponseSchema
    .nullable()
    .describe("Null if the session has no cached stage, or before the cache lookup"),
  /** The policy that applies once the session is ready. */
  networking: networkingResponseSchema,
  workflow_url: z.string().nullable(),
  expires_at: timestampSchema,
  created_by: z.string(),
  queued_reason: z.string().nullable(),
  ready_at: timestampSchema.nullable(),
  ended_at: timestampSchema.nullable(),
  termination_reason: z.enum(TERMINATION_REASONS).nullable(),
});

export type SessionExtras = z.output<typeof sessionExtrasSchema>;

export const sessionResponseSchema = z
  .strictObject({
    ...createIdentityFields("session"),
    status: z.enum(SESSION_STATUSES).describe("The phase, mapped to the values of Anthropic's SDK"),
    title: z.string().nullable(),
    metadata: stringMapSchema,
    environment_id: z.string().nullable(),
    resources: z.array(sessionResourceResponseSchema),
    agent: agentVersionResponseSchema,
    ...archivableTimestampFields,
    ...sessionExtrasSchema.shape,
    // Anthropic's SDK expects these inference fields. Berth runs no model, so they are always empty.
    vault_ids: emptyListSchema,
    stats: z.strictObject({}),
    usage: z.strictObject({}),
    outcome_evaluations: emptyListSchema,
    budget: z.null(),
    async_tools: z.strictObject({ type: z.literal("disabled") }),
  })
  .meta({ id: "Session" });

export type Session = z.output<typeof sessionResponseSchema>;

/** The session list is the only one that also pages backwards. */
export const sessionPageResponseSchema = createPageSchema(sessionResponseSchema).extend({
  prev_page: z.string().nullable(),
});

export const sessionDeletedResponseSchema = z.strictObject(createIdentityFields("session_deleted"));

/** The configuration that a session's image declares. */
export const sessionImageResponseSchema = z
  .strictObject({
    type: z.literal("image"),
    digest: z.string(),
    user: z.string().describe("Empty for root"),
    env: stringMapSchema,
    devcontainer_metadata: z.string().nullable().describe("The image's devcontainer.metadata label, unparsed"),
  })
  .meta({ id: "SessionImage" });

export type SessionImage = z.output<typeof sessionImageResponseSchema>;
