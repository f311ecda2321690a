import { getErrorMessage } from "../../core/errors.ts";
import { getWebhookRetryDelayMs } from "../../core/session/webhooks.ts";
import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import type { Settings } from "../../platform/config/settings.ts";
import type { Logger } from "../../platform/telemetry/logger.ts";
import { metrics } from "../../platform/telemetry/metrics.ts";
import { withSpan } from "../../platform/telemetry/tracing.ts";
import { findRequestOrigin } from "../../store/sessions/request-origins.ts";
import type { Store } from "../../store/store.ts";
import {
  claimDelivery,
  type DeliveryAttemptResult,
  type DeliveryRow,
  findWebhookTarget,
  listDueDeliveries,
  recordDeliveryAttempt,
} from "../../store/webhooks/deliveries.ts";
import { postWebhook, WEBHOOK_TIMEOUT_SECONDS } from "./http-request.ts";

const POLL_INTERVAL_MS = 250;
/** The time for which a claimed delivery belongs to one worker. It is due again afterwards. */
const LEASE_MS = 3 * WEBHOOK_TIMEOUT_SECONDS * 1000;
const MAX_CONCURRENT_DELIVERIES = 200;
/** With this limit, an unresponsive receiver delays only its own deliveries. */
const MAX_CONCURRENT_DELIVERIES_PER_WEBHOOK = 10;

/** Schedules the next attempt, or fails the delivery if no attempt is left or the status is 410 (Gone). */
function buildFailureResult(
  { attempts }: DeliveryRow,
  last_status: number | null,
  last_error: string,
): DeliveryAttemptResult {
  const delayMs = getWebhookRetryDelayMs(attempts, Math.random());
  if (delayMs === undefined || last_status === 410) return { state: "failed", due_at: null, last_status, last_error };
  return { state: "pending", due_at: Date.now() + delayMs, last_status, last_error };
}

async function attemptDelivery(
  store: Store,
  settings: Settings,
  delivery: DeliveryRow,
): Promise<DeliveryAttemptResult> {
  const target = await findWebhookTarget(store, delivery.webhook_id);
  if (!target)
    return { state: "failed", due_at: null, last_status: null, last_error: "the webhook's API key was revoked" };
  try {
    const status = await postWebhook(target, delivery, settings);
    if (status >= 200 && status < 300)
      return { state: "delivered", due_at: null, last_status: status, last_error: null };
    const redirectHint = status >= 300 && status < 400 ? "; redirects are not followed" : "";
    return buildFailureResult(delivery, status, `the receiver responded with status ${status}${redirectHint}`);
  } catch (error) {
    return buildFailureResult(delivery, null, getErrorMessage(error));
  }
}

/**
 * Sends the webhook deliveries that are due. Every worker runs this, and one worker claims each attempt. Shutdown does
 * not wait for attempts in progress: they are due again when their lease expires.
 */
export function startWebhookSender(store: Store, settings: Settings, log: Logger, tasks: PeriodicTasks): void {
  const activeDeliveries = new Set<DeliveryRow>();
  const isAtConcurrencyLimit = (webhookId: string) =>
    [...activeDeliveries].filter(({ webhook_id }) => webhook_id === webhookId).length >=
    MAX_CONCURRENT_DELIVERIES_PER_WEBHOOK;

  async function sendDelivery(delivery: DeliveryRow): Promise<void> {
    const { id, session_id: sessionId, webhook_id: webhookId, attempts } = delivery;
    const requestContext = { ...(await findRequestOrigin(store.db, sessionId)), sessionId };
    await withSpan(
      "webhook",
      requestContext,
      { "berth.webhook_id": webhookId, "berth.attempt": attempts },
      async () => {
        const result = await attemptDelivery(store, settings, delivery);
        await recordDeliveryAttempt(store, delivery, result);
        metrics?.webhookAttempts.labels(result.state).inc();
        if (result.last_error)
          log.info({ webhookId, deliveryId: id, attempts, cause: result.last_error }, "a webhook was not delivered");
      },
    );
  }

  tasks.scheduleTask(POLL_INTERVAL_MS, "send webhooks", async () => {
    const activeWebhookIds = new Set(activeDeliveries.values().map(({ webhook_id }) => webhook_id));
    const excludedWebhookIds = [...activeWebhookIds].filter(isAtConcurrencyLimit);
    const freeSlotCount = MAX_CONCURRENT_DELIVERIES - activeDeliveries.size;
    for (const dueDelivery of await listDueDeliveries(store, excludedWebhookIds, freeSlotCount)) {
      if (isAtConcurrencyLimit(dueDelivery.webhook_id)) continue;
      const delivery = await claimDelivery(store, dueDelivery, LEASE_MS);
      if (!delivery) continue;
      activeDeliveries.add(delivery);
      void sendDelivery(delivery)
        .catch((err) =>
          log.warn(
            { err, sessionId: delivery.session_id, deliveryId: delivery.id },
            "could not record a webhook delivery attempt",
          ),
        )
        .finally(() => activeDeliveries.delete(delivery));
    }
  });
}
