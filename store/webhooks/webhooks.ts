import { randomBytes } from "node:crypto";
import { type ExpressionBuilder, sql } from "kysely";
import { type Caller, getOwnership, ROOT_CALLER } from "../../core/auth/access-control.ts";
import { createValidationError } from "../../core/errors.ts";
import type { CreateWebhookRequest } from "../../core/schemas/webhooks.ts";
import { MAX_WEBHOOKS_PER_OWNER } from "../../core/session/webhooks.ts";
import { webhookEventTypesFormat, webhookTargetFormat } from "../../core/stored/webhooks.ts";
import { generateId } from "../../platform/ids.ts";
import { filterByAccess } from "../auth/access-filter.ts";
import { acquireLock } from "../database/locks.ts";
import { type PageRequest, type RowPage, readPage } from "../database/pagination.ts";
import { EncryptedField } from "../schema/encrypted-field.ts";
import type { Row, Tables } from "../schema/tables.ts";
import type { Store } from "../store.ts";

/** `active` is 1 while the key that created the webhook is valid, and otherwise 0. */
export type WebhookRow = Row<"webhooks"> & { active: number };

export const WEBHOOK_SECRET_PREFIX = "whsec_";

const targetField = new EncryptedField("target", webhookTargetFormat);

export const decryptWebhookTarget = (store: Store, webhook: Pick<WebhookRow, "tenant" | "id" | "target">) =>
  targetField.decrypt(store.keyring, webhook, webhook.target);

/** Builds the SQL condition that a webhook's key has not been revoked. An inactive webhook receives no deliveries. */
export function isWebhookActive(eb: ExpressionBuilder<Tables, "webhooks">) {
  const validKey = eb
    .selectFrom("keys")
    .select("keys.id")
    .whereRef("keys.id", "=", "webhooks.key_id")
    .where("revoked_at", "is", null);
  return eb.or([eb("webhooks.key_id", "=", ROOT_CALLER.keyId), eb.exists(validKey)]);
}

/** Creates a webhook, and returns its row and its signing secret. */
export async function createWebhook(store: Store, caller: Caller, { url, events }: CreateWebhookRequest) {
  const secret = WEBHOOK_SECRET_PREFIX + randomBytes(32).toString("base64");
  const identity = { id: generateId("hook"), ...getOwnership(caller) };
  const row: Row<"webhooks"> = {
    ...identity,
    key_id: caller.keyId,
    role: caller.role,
    events: webhookEventTypesFormat.stringify([...new Set(events)]),
    target: targetField.encrypt(store.keyring, identity, { url, secret }),
    created_at: Date.now(),
  };
  await store.db.transaction().execute(async (db) => {
    await acquireLock(db, "webhooks");
    const ownerWebhooks = await db
      .selectFrom("webhooks")
      .select("id")
      .where("tenant", "=", row.tenant)
      .where("created_by", "=", row.created_by)
      .execute();
    if (ownerWebhooks.length >= MAX_WEBHOOKS_PER_OWNER) {
      throw createValidationError(
        "url",
        `an owner can have at most ${MAX_WEBHOOKS_PER_OWNER} webhooks; delete one first`,
      );
    }
    await db.insertInto("webhooks").values(row).execute();
  });
  return { row: { ...row, active: 1 }, secret };
}

/**
 * Selects the webhooks that `caller` can access. A user key cannot access one that an admin key of the same owner
 * created, because that webhook receives the events of the whole tenant.
 */
function selectWebhooks({ db }: Store, caller: Caller) {
  const query = db
    .selectFrom("webhooks")
    .selectAll()
    .select((eb) => sql<number>`case when ${isWebhookActive(eb)} then 1 else 0 end`.as("active"));
  return filterByAccess(caller, caller.role === "admin" ? query : query.where("role", "=", "user"));
}

export function findWebhook(store: Store, caller: Caller, id: string): Promise<WebhookRow | undefined> {
  return selectWebhooks(store, caller).where("id", "=", id).executeTakeFirst();
}

export function listWebhooks(store: Store, caller: Caller, page: PageRequest): Promise<RowPage<WebhookRow>> {
  return readPage(selectWebhooks(store, caller), page);
}

/** Deletes a webhook and its deliveries. */
export async function deleteWebhook(store: Store, id: string): Promise<void> {
  await store.db.transaction().execute(async (db) => {
    await db.deleteFrom("webhooks").where("id", "=", id).execute();
    await db.deleteFrom("deliveries").where("webhook_id", "=", id).execute();
  });
}
