/** The stored format of a session's events. */
import { z } from "zod";
import { PHASES, TERMINATION_REASONS } from "../session/phases.ts";
import { metadataFormat } from "./common.ts";
import { StoredFormat } from "./format.ts";
import { networkingFormat } from "./network.ts";
import { cacheReportFormat, storedDenialSchema, storedSessionErrorSchema, storedStepSchema } from "./session.ts";

/** An event without its ID and its time, which are derived from other columns of its row. */
export const sessionEventFormat = new StoredFormat(
  "session event",
  z.discriminatedUnion("type", [
    z.strictObject({ type: z.enum(["session.status_running", "session.status_rescheduled"]), phase: z.enum(PHASES) }),
    z.strictObject({
      type: z.literal("session.status_idle"),
      phase: z.literal("ready"),
      stop_reason: z.strictObject({ type: z.literal("end_turn") }),
      stop_details: z.null(),
    }),
    z.strictObject({
      type: z.literal("session.status_terminated"),
      phase: z.enum(PHASES),
      reason: z.enum(TERMINATION_REASONS),
    }),
    z.strictObject({
      type: z.literal("session.error"),
      error: storedSessionErrorSchema.extend({
        type: z.literal("unknown_error"),
        retry_status: z.strictObject({ type: z.string() }),
      }),
    }),
    z.strictObject({ type: z.literal("session.deleted") }),
    z.strictObject({
      type: z.literal("session.updated"),
      title: z.string().nullish(),
      metadata: metadataFormat.schema.optional(),
    }),
    z.strictObject({ type: z.enum(["session.step_started", "session.step_ended"]), step: storedStepSchema }),
    storedDenialSchema.extend({ type: z.literal("session.network_denied"), message: z.string() }),
    z.strictObject({
      type: z.literal("session.networking_changed"),
      networking: networkingFormat.schema,
      changed_by: z.string(),
    }),
    z.strictObject({
      type: z.literal("session.cache_checked"),
      cache: cacheReportFormat.schema.nullable(),
      warm: z.boolean(),
    }),
    z.strictObject({ type: z.literal("session.moved"), from_host: z.string() }),
    z.strictObject({
      type: z.literal("session.resolved"),
      action: z.enum(["retry", "skip", "recreate", "fail"]),
      step_id: z.string().nullable(),
      attempt: z.number().nullable(),
      resolved_by: z.string(),
    }),
  ]),
);
