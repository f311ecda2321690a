/**
 * The webhook outbox. A delivery is inserted in the transaction of the change that it reports, and any worker can send
 * it.
 */

import type { SessionEventBody } from "../../core/schemas/responses/events.ts";
import { type DeliveryState, findWebhookEventType, type WebhookEventType } from "../../core/session/webhooks.ts";
import { metadataFormat } from "../../core/stored/common.ts";
import { sessionErrorFormat } from "../../core/stored/session.ts";
import { type WebhookTarget, webhookEventTypesFormat, webhookPayloadFormat } from "../../core/stored/webhooks.ts";
import { formatTimestamp } from "../../core/timestamps.ts";
import { generateId } from "../../platform/ids.ts";
import { type PageRequest, type RowPage, readPage } from "../database/pagination.ts";
import type { Database, Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { decryptWebhookTarget, isWebhookActive } from "./webhooks.ts";

export type DeliveryRow = Row<"deliveries">;
export type DeliveryAttemptResult = Pick<DeliveryRow, "state" | "due_at" | "last_status" | "last_error">;

function buildWebhookPayload(session: Row<"sessions">, type: WebhookEventType): DeliveryRow["payload"] {
  const { id, environment_id, created_by } = session;
  const error = session.error && sessionErrorFormat.parse(session.error);
  return webhookPayloadFormat.stringify({
    type,
    timestamp: formatTimestamp(Date.now()),
    data: {
      id,
      type: "session",
      phase: type.replace("session.", ""),
      environment_id,
      created_by,
      metadata: metadataFormat.parse(session.metadata),
      error: error && { code: error.code, step_id: error.step_id, exit_code: error.exit_code },
    },
  });
}

/**
 * Inserts a delivery for each webhook that subscribes to one of `events`. It runs one indexed query when a session
 * becomes ready, failed or uncertain, and none for any other event.
 */
export async function queueDeliveries(
  db: Database,
  session: Row<"sessions">,
  events: SessionEventBody[],
): Promise<void> {
  if (session.purpose !== "session") return;
  for (const type of events.flatMap((event) => findWebhookEventType(event) ?? [])) {
    const webhooks = await db
      .selectFrom("webhooks")
      .select(["id", "events"])
      .where("tenant", "=", session.tenant)
      .where((eb) => eb.or([eb("role", "=", "admin"), eb("created_by", "=", session.created_by)]))
      .where(isWebhookActive)
      .execute();
    const subscribers = webhooks.filter((webhook) => webhookEventTypesFormat.parse(webhook.events).includes(type));
    if (subscribers.length === 0) continue;
    const now = Date.now();
    const commonColumns = {
      session_id: session.id,
      payload: buildWebhookPayload(session, type),
      state: "pending",
      attempts: 0,
      due_at: now,
      created_at: now,
    } as const;
    const rows = subscribers.map(({ id }) => ({ ...commonColumns, id: generateId("dlv"), webhook_id: id }));
    await db.insertInto("deliveries").values(rows).execute();
  }
}

/** Returns up to `limit` deliveries that are due, earliest first. */
export function listDueDeliveries(store: Store, excludedWebhookIds: string[], limit: number): Promise<DeliveryRow[]> {
  let query = store.db.selectFrom("deliveries").selectAll().where("due_at", "<=", Date.now());
  if (excludedWebhookIds.length > 0) query = query.where("webhook_id", "not in", excludedWebhookIds);
  return query.orderBy("due_at").limit(limit).execute();
}

/**
 * Builds an update that matches no row if another sender has claimed or finished the delivery since `expected` was
 * read.
 */
const buildConditionalUpdate = ({ db }: Store, expected: DeliveryRow) =>
  db
    .updateTable("deliveries")
    .where("session_id", "=", expected.session_id)
    .where("id", "=", expected.id)
    .where("state", "=", "pending")
    .where("attempts", "=", expected.attempts);

/**
 * Claims a due delivery for one attempt. Returns undefined if another sender claimed it first. If the sender crashes,
 * the delivery is due again after `leaseMs`.
 */
export function claimDelivery(store: Store, delivery: DeliveryRow, leaseMs: number): Promise<DeliveryRow | undefined> {
  const now = Date.now();
  return buildConditionalUpdate(store, delivery)
    .where("due_at", "=", delivery.due_at)
    .set({ attempts: delivery.attempts + 1, last_attempt_at: now, due_at: now + leaseMs })
    .returningAll()
    .executeTakeFirst();
}

/** Records the result of an attempt, unless its lease expired and another sender has claimed the delivery. */
export async function recordDeliveryAttempt(
  store: Store,
  claimed: DeliveryRow,
  result: DeliveryAttemptResult,
): Promise<void> {
  await buildConditionalUpdate(store, claimed).set(result).execute();
}

/** Returns a webhook's URL and secret, or undefined if it has been deleted or its key has been revoked. */
export async function findWebhookTarget(store: Store, webhookId: string): Promise<WebhookTarget | undefined> {
  const webhook = await store.db
    .selectFrom("webhooks")
    .select(["id", "tenant", "target"])
    .where("id", "=", webhookId)
    .where(isWebhookActive)
    .executeTakeFirst();
  return webhook && decryptWebhookTarget(store, webhook);
}

export function listDeliveries(
  store: Store,
  webhookId: string,
  state: DeliveryState | undefined,
  page: PageRequest,
): Promise<RowPage<DeliveryRow>> {
  const query = store.db.selectFrom("deliveries").selectAll().where("webhook_id", "=", webhookId);
  return readPage(state ? query.where("state", "=", state) : query, page);
}
