/** The session events that trigger webhooks, and the retry schedule of a delivery. */
import type { SessionEventBody } from "../schemas/responses/events.ts";

export const WEBHOOK_EVENT_TYPES = ["session.ready", "session.failed", "session.uncertain"] as const;
export type WebhookEventType = (typeof WEBHOOK_EVENT_TYPES)[number];

export const DELIVERY_STATES = ["pending", "delivered", "failed"] as const;
export type DeliveryState = (typeof DELIVERY_STATES)[number];

export const MAX_WEBHOOKS_PER_OWNER = 20;

/** Returns the webhook event type that a session event triggers, or undefined if it triggers none. */
export function findWebhookEventType(event: SessionEventBody): WebhookEventType | undefined {
  return "phase" in event ? WEBHOOK_EVENT_TYPES.find((type) => type === `session.${event.phase}`) : undefined;
}

const RETRY_DELAYS_SECONDS = [1, 5, 30, 120, 600, 1800, 7200, 21_600, 43_200];

/**
 * Returns the delay before the next attempt of a delivery, or undefined if no attempts remain.
 *
 * @param jitter A random number from 0 to 1, which adds up to 10% to the delay.
 */
export function getWebhookRetryDelayMs(failedAttemptCount: number, jitter: number): number | undefined {
  const delaySeconds = RETRY_DELAYS_SECONDS[failedAttemptCount - 1];
  return delaySeconds && Math.round(delaySeconds * 1000 * (1 + jitter / 10));
}
