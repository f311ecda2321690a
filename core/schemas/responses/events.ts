import { z } from "zod";
import { PHASES, TERMINATION_REASONS } from "../../session/phases.ts";
import { resolveSessionSchema } from "../requests.ts";
import { stringMapSchema, timestampSchema } from "./common.ts";
import { networkDenialResponseSchema, networkingResponseSchema } from "./networking.ts";
import { cacheReportResponseSchema, sessionErrorResponseSchema, stepResponseSchema } from "./sessions.ts";

/**
 * Returns the union of all event types, with `commonFields` added to each. Every outcome is reported by one of
 * Anthropic's standard events (`session.status_*` and `session.error`), because older SDKs drop other event types.
 */
const createEventUnionSchema = <Fields extends z.ZodRawShape>(commonFields: Fields) =>
  z.union([
    z.strictObject({
      type: z.enum(["session.status_running", "session.status_rescheduled"]),
      phase: z.enum(PHASES),
      ...commonFields,
    }),
    z.strictObject({
      type: z.literal("session.status_idle"),
      phase: z.literal("ready"),
      stop_reason: z.strictObject({ type: z.literal("end_turn") }),
      stop_details: z.null(),
      ...commonFields,
    }),
    z.strictObject({
      type: z.literal("session.status_terminated"),
      phase: z.enum(PHASES),
      reason: z.enum(TERMINATION_REASONS),
      ...commonFields,
    }),
    z.strictObject({
      type: z.literal("session.error"),
      error: z.strictObject({
        ...sessionErrorResponseSchema.shape,
        type: z.literal("unknown_error"),
        retry_status: z.strictObject({ type: z.string() }),
      }),
      ...commonFields,
    }),
    z.strictObject({ type: z.literal("session.deleted"), ...commonFields }),
    z.strictObject({
      type: z.literal("session.updated"),
      title: z.string().nullish(),
      metadata: stringMapSchema.optional(),
      ...commonFields,
    }),
    z.strictObject({
      type: z.enum(["session.step_started", "session.step_ended"]),
      step: stepResponseSchema,
      ...commonFields,
    }),
    z.strictObject({
      type: z.literal("session.network_denied"),
      message: z.string(),
      ...networkDenialResponseSchema.shape,
      ...commonFields,
    }),
    z.strictObject({
      type: z.literal("session.networking_changed"),
      networking: networkingResponseSchema,
      changed_by: z.string(),
      ...commonFields,
    }),
    z.strictObject({
      type: z.literal("session.cache_checked"),
      cache: cacheReportResponseSchema.nullable(),
      warm: z.boolean(),
      ...commonFields,
    }),
    z.strictObject({ type: z.literal("session.moved"), from_host: z.string(), ...commonFields }),
    z.strictObject({
      type: z.literal("session.resolved"),
      action: resolveSessionSchema.shape.action,
      step_id: z.string().nullable(),
      attempt: z.int().nullable(),
      resolved_by: z.string(),
      ...commonFields,
    }),
  ]);

/** An event before the store has assigned its ID and timestamp. */
export type SessionEventBody = z.output<ReturnType<typeof createEventUnionSchema<Record<never, never>>>>;

export const sessionEventResponseSchema = createEventUnionSchema({
  id: z.string(),
  processed_at: timestampSchema,
}).meta({ id: "Event" });

export type SessionEvent = z.output<typeof sessionEventResponseSchema>;
