/**
 * Stored formats of a session's state. Responses include these values as they are, but have their own schemas, so that
 * a change to the API cannot change what is accepted from the database.
 */
import { z } from "zod";
import { PHASE_BY_FAILURE_CODE } from "../errors.ts";
import { DENIAL_REASONS } from "../network/policy.ts";
import { createKeyEnumSchema } from "../schemas/responses/common.ts";
import { STEP_KINDS, STEP_STATES } from "../session/phases.ts";
import { storedCheckoutSchema } from "./common.ts";
import { StoredFormat, type StoredValue } from "./format.ts";

/**
 * A session's agent: a stored agent or a plain label. `selectSessions` filters on a prefix of this value's JSON text.
 */
export const agentReferenceFormat = new StoredFormat(
  "agent reference",
  z.strictObject({ id: z.string(), version: z.number() }),
);

/** A step's state at the time of an event. Times are RFC 3339. */
export const storedStepSchema = z.strictObject({
  id: z.string(),
  kind: z.enum(STEP_KINDS),
  name: z.string(),
  state: z.enum(STEP_STATES),
  exit_code: z.number().nullable(),
  /** 0 until the step first starts. */
  attempt: z.number(),
  started_at: z.string().nullable(),
  ended_at: z.string().nullable(),
});

/** A connection or a DNS lookup that a network policy denied. */
export const storedDenialSchema = z.strictObject({
  host: z.string(),
  /** Null if the DNS lookup was denied. */
  port: z.number().nullable(),
  reason: z.enum(DENIAL_REASONS),
});

export const storedSessionErrorSchema = z.strictObject({
  code: createKeyEnumSchema(PHASE_BY_FAILURE_CODE),
  message: z.string(),
  step_id: z.string().nullable(),
  step_name: z.string().nullable(),
  exit_code: z.number().nullable(),
  /** The tail of the step's log. */
  output: z.string(),
  /** The connections that the network policy denied while the step ran. */
  denials: z.array(storedDenialSchema),
});

export const sessionErrorFormat = new StoredFormat("session error", storedSessionErrorSchema);

/** How much of a session's stage came from the cache. */
export const cacheReportFormat = new StoredFormat(
  "cache report",
  z.strictObject({
    /** With `off`, the stage ran in the session's own sandbox. */
    status: z.enum(["hit", "partial", "miss", "off"]),
    cached_steps: z.number(),
    /** When the oldest cached step ran. */
    built_at: z.string().nullable(),
    /** The time from `built_at` to the cache lookup. */
    age_seconds: z.number().nullable(),
    miss_reason: z
      .strictObject({
        code: z.enum(["first_build", "changed", "expired", "evicted", "not_cacheable"]),
        message: z.string(),
      })
      .nullable(),
  }),
);

/** An addition or a removal applies to one sandbox: a recreated sandbox is set up from the plan again. */
const resourceBaseSchema = z.strictObject({
  mount_path: z.string(),
  /** Set if the resource was added to a running session: when, and to which sandbox ID. */
  added: z.strictObject({ at: z.number(), to: z.string().nullable() }).optional(),
  /** The ID of the sandbox from which the resource was removed. */
  removed_from: z.string().nullable().optional(),
  updated_at: z.number().optional(),
});

/** A session's resources, without their tokens and contents. An entry is never deleted, because its index is its ID. */
export const sessionResourcesFormat = new StoredFormat(
  "session resources",
  z.array(
    z.discriminatedUnion("type", [
      resourceBaseSchema.extend({ type: z.literal("file"), file_id: z.string().nullable(), mode: z.string() }),
      resourceBaseSchema.extend({
        type: z.enum(["git", "github_repository"]),
        url: z.string(),
        checkout: storedCheckoutSchema.nullable(),
      }),
      resourceBaseSchema.extend({ type: z.literal("artifact"), artifact_id: z.string() }),
      resourceBaseSchema.extend({ type: z.literal("directory"), host_path: z.string(), access: z.enum(["ro", "rw"]) }),
    ]),
  ),
);

export type StoredResource = StoredValue<typeof sessionResourcesFormat>[number];
