/** API keys. Only the hash of a key is stored. */

import { randomBytes } from "node:crypto";
import { type Caller, isOperator } from "../../core/auth/access-control.ts";
import type { CreateKeyRequest } from "../../core/schemas/keys.ts";
import { sha256 } from "../../platform/crypto.ts";
import { generateId } from "../../platform/ids.ts";
import { type PageRequest, type RowPage, readPage } from "../database/pagination.ts";
import type { Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

export type KeyRow = Row<"keys">;

/** Returns `prefix` followed by 256 random bits. */
export const generateSecret = (prefix: string) => prefix + randomBytes(32).toString("base64url");

/** Hashes a secret from `generateSecret`. A fast, unsalted hash is sufficient, because the secret is random. */
export const hashSecret = (secret: string) => sha256(secret).toString("hex");

/** Creates an API key. The returned `secret` cannot be retrieved later. */
export async function createKey(store: Store, creator: Caller, request: CreateKeyRequest) {
  const secret = generateSecret("berth_");
  const row: KeyRow = {
    id: generateId("key"),
    tenant: request.tenant ?? creator.tenant,
    owner: request.owner,
    role: request.role,
    max_sessions: request.max_sessions ?? null,
    hash: hashSecret(secret),
    hint: secret.slice(-4),
    created_by: creator.owner,
    created_at: Date.now(),
    revoked_at: null,
  };
  await store.db.insertInto("keys").values(row).execute();
  return { row, secret };
}

/** Authenticates an API key. Returns undefined if it is unknown or revoked. */
export async function findKeyCaller(store: Store, secret: string): Promise<Caller | undefined> {
  return store.db
    .selectFrom("keys")
    .select(["id as keyId", "tenant", "owner", "role", "max_sessions as maxSessions"])
    .where("hash", "=", hashSecret(secret))
    .where("revoked_at", "is", null)
    .executeTakeFirst();
}

/** Selects all keys for an operator, and the keys of its own tenant for any other admin. */
function selectVisibleKeys(store: Store, admin: Caller) {
  const query = store.db.selectFrom("keys").selectAll();
  return isOperator(admin) ? query : query.where("tenant", "=", admin.tenant);
}

export function findKey(store: Store, admin: Caller, id: string): Promise<KeyRow | undefined> {
  return selectVisibleKeys(store, admin).where("id", "=", id).executeTakeFirst();
}

export function listKeys(store: Store, admin: Caller, page: PageRequest): Promise<RowPage<KeyRow>> {
  return readPage(selectVisibleKeys(store, admin), page);
}

export async function revokeKey(store: Store, id: string): Promise<void> {
  await store.db
    .updateTable("keys")
    .set({ revoked_at: Date.now() })
    .where("id", "=", id)
    .where("revoked_at", "is", null)
    .execute();
}
