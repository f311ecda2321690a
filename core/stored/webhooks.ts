/** Stored formats of webhooks and their deliveries. */
import { z } from "zod";
import { WEBHOOK_EVENT_TYPES } from "../session/webhooks.ts";
import { metadataFormat } from "./common.ts";
import { StoredFormat, type StoredValue } from "./format.ts";
import { storedSessionErrorSchema } from "./session.ts";

/** The event types to which a webhook subscribes. */
export const webhookEventTypesFormat = new StoredFormat("webhook event types", z.array(z.enum(WEBHOOK_EVENT_TYPES)));

export const webhookTargetFormat = new StoredFormat(
  "webhook target",
  z.strictObject({ url: z.string(), secret: z.string() }),
);

/** A webhook's URL, which can itself contain a secret, and its signing secret. */
export type WebhookTarget = StoredValue<typeof webhookTargetFormat>;

/** The body of a delivery. The sender posts the column's text unparsed, so a version 2 requires a change there. */
export const webhookPayloadFormat = new StoredFormat(
  "webhook payload",
  z.strictObject({
    type: z.enum(WEBHOOK_EVENT_TYPES),
    timestamp: z.string(),
    data: z.strictObject({
      id: z.string(),
      type: z.literal("session"),
      phase: z.string(),
      environment_id: z.string().nullable(),
      created_by: z.string(),
      metadata: metadataFormat.schema,
      error: storedSessionErrorSchema.pick({ code: true, step_id: true, exit_code: true }).nullable(),
    }),
  }),
);
