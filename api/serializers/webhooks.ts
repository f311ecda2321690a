import type { Webhook, WebhookDelivery } from "../../core/schemas/responses/webhooks.ts";
import { webhookEventTypesFormat, webhookPayloadFormat } from "../../core/stored/webhooks.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../core/timestamps.ts";
import type { Store } from "../../store/store.ts";
import type { DeliveryRow } from "../../store/webhooks/deliveries.ts";
import { decryptWebhookTarget, type WebhookRow } from "../../store/webhooks/webhooks.ts";

export function serializeWebhook(store: Store, webhook: WebhookRow): Webhook {
  return {
    id: webhook.id,
    type: "webhook",
    url: decryptWebhookTarget(store, webhook).url,
    events: webhookEventTypesFormat.parse(webhook.events),
    scope: webhook.role === "admin" ? "tenant" : "owner",
    active: webhook.active === 1,
    created_by: webhook.created_by,
    created_at: formatTimestamp(webhook.created_at),
  };
}

export function serializeWebhookDelivery(delivery: DeliveryRow): WebhookDelivery {
  return {
    id: delivery.id,
    type: "webhook_delivery",
    state: delivery.state,
    payload: webhookPayloadFormat.parse(delivery.payload),
    attempts: delivery.attempts,
    next_attempt_at: formatOptionalTimestamp(delivery.due_at),
    last_attempt_at: formatOptionalTimestamp(delivery.last_attempt_at),
    last_status: delivery.last_status,
    last_error: delivery.last_error,
    created_at: formatTimestamp(delivery.created_at),
  };
}
