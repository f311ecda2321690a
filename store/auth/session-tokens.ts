/** Session tokens, which give an agent access to one session. Only the hash of a token is stored. */
import { type Caller, ROOT_CALLER, type SessionTokenGrant } from "../../core/auth/access-control.ts";
import { callerFormat } from "../../core/stored/auth.ts";
import { computeKeyedHash } from "../../platform/crypto.ts";
import type { Store } from "../store.ts";
import { generateSecret, hashSecret } from "./api-keys.ts";

export const SESSION_TOKEN_PREFIX = "berthtok_";

/**
 * Creates and returns a token that acts as `issuer`, restricted to `grant`.
 *
 * @param rootKey The current value of `BERTH_API_KEY`.
 */
export async function createSessionToken(
  store: Store,
  issuer: Caller,
  grant: SessionTokenGrant,
  expiresAt: number,
  rootKey: string,
): Promise<string> {
  const token = generateSecret(SESSION_TOKEN_PREFIX);
  await store.db
    .insertInto("tokens")
    .values({
      hash: hashSecret(token),
      session_id: grant.sessionId,
      caller: callerFormat.stringify({ ...issuer, grant }),
      root_hash: computeKeyedHash(store.hashKey, rootKey),
      expires_at: expiresAt,
    })
    .execute();
  return token;
}

/**
 * Authenticates a session token. Returns undefined if it is unknown or expired, if its session has ended, or if the key
 * that issued it is no longer valid.
 */
export async function findTokenCaller(store: Store, token: string, rootKey: string): Promise<Caller | undefined> {
  const { db } = store;
  const row = await db
    .selectFrom("tokens")
    .select(["caller", "root_hash"])
    .where("hash", "=", hashSecret(token))
    .where("expires_at", ">", Date.now())
    .executeTakeFirst();
  if (!row) return undefined;
  const caller = callerFormat.parse(row.caller);
  if (caller.keyId === ROOT_CALLER.keyId) {
    return row.root_hash === computeKeyedHash(store.hashKey, rootKey) ? caller : undefined;
  }
  const key = await db.selectFrom("keys").select("revoked_at").where("id", "=", caller.keyId).executeTakeFirst();
  return key?.revoked_at === null ? caller : undefined;
}
