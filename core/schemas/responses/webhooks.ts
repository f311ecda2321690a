import { z } from "zod";
import { DELIVERY_STATES, WEBHOOK_EVENT_TYPES } from "../../session/webhooks.ts";
import { createIdentityFields, stringMapSchema, timestampSchema } from "./common.ts";
import { sessionErrorResponseSchema } from "./sessions.ts";

const eventTypeSchema = z.enum(WEBHOOK_EVENT_TYPES);

export const webhookResponseSchema = z
  .strictObject({
    ...createIdentityFields("webhook"),
    url: z.string(),
    events: z.array(eventTypeSchema),
    scope: z
      .enum(["owner", "tenant"])
      .describe("Whose sessions trigger it: its owner's, or the whole tenant's if an admin created it"),
    active: z.boolean().describe("False after the key that created it has been revoked"),
    created_by: z.string(),
    created_at: timestampSchema,
  })
  .meta({ id: "Webhook" });

export type Webhook = z.output<typeof webhookResponseSchema>;

export const createdWebhookResponseSchema = webhookResponseSchema.extend({
  secret: z.string().describe("Returned only when the webhook is created"),
});

export const webhookDeletedResponseSchema = z.strictObject(createIdentityFields("webhook_deleted"));

/** The body of a delivery. It omits output, commands and the title: a receiver gets those from the API. */
const webhookPayloadSchema = z.strictObject({
  type: eventTypeSchema,
  timestamp: timestampSchema,
  data: z.strictObject({
    ...createIdentityFields("session"),
    phase: z.string(),
    environment_id: z.string().nullable(),
    created_by: z.string(),
    metadata: stringMapSchema,
    error: sessionErrorResponseSchema.pick({ code: true, step_id: true, exit_code: true }).nullable(),
  }),
});

export type WebhookPayload = z.output<typeof webhookPayloadSchema>;

export const webhookDeliveryResponseSchema = z
  .strictObject({
    id: z.string().describe("Sent in the webhook-id header, and the same in every attempt"),
    type: z.literal("webhook_delivery"),
    state: z.enum(DELIVERY_STATES),
    payload: webhookPayloadSchema,
    attempts: z.int(),
    next_attempt_at: timestampSchema.nullable(),
    last_attempt_at: timestampSchema.nullable(),
    last_status: z.int().nullable(),
    last_error: z.string().nullable(),
    created_at: timestampSchema,
  })
  .meta({ id: "WebhookDelivery" });

export type WebhookDelivery = z.output<typeof webhookDeliveryResponseSchema>;
