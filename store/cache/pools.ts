/**
 * Pools of sandboxes that are started in advance. An internal session owns each one until a caller's session acquires
 * it.
 */

import type { HostCapability } from "../../core/config/capabilities.ts";
import type { Plan } from "../../core/plan/derived-plans.ts";
import { planFormat } from "../../core/stored/plan.ts";
import { computeKeyedHash } from "../../platform/crypto.ts";
import { acquireLock } from "../database/locks.ts";
import type { SandboxRow } from "../sandboxes/sandboxes.ts";
import { EncryptedField } from "../schema/encrypted-field.ts";
import type { Database, Row } from "../schema/tables.ts";
import { createInternalSession } from "../sessions/create.ts";
import { applySessionEnd } from "../sessions/lifetime.ts";
import { lockSession, type SessionRow, SessionTransaction } from "../sessions/transaction.ts";
import type { Store } from "../store.ts";

export type PoolRow = Row<"pools">;
export type PooledSession = Awaited<ReturnType<typeof listPooledSessions>>[number];

/** The stored `purpose` and `key_id` of a session that owns a pooled sandbox. */
const POOLED = "spare";

const planField = new EncryptedField("pool", planFormat);

const getPlanOwner = ({ tenant, environment_id }: Omit<PoolRow, "frozen">) => ({ tenant, id: environment_id });

const decryptPoolPlan = ({ keyring }: Store, pool: PoolRow) =>
  pool.frozen && planField.decrypt(keyring, getPlanOwner(pool), pool.frozen);

const findPoolRow = ({ db }: Store, environmentId: string) =>
  db.selectFrom("pools").selectAll().where("environment_id", "=", environmentId).executeTakeFirst();

/** Selects pools without their plans, which can be large. */
const selectPools = ({ db }: Store) =>
  db.selectFrom("pools").select(["environment_id", "tenant", "key", "size", "fault"]);

/**
 * Creates or updates an environment's pool. Does nothing if the environment has changed since `environmentUpdatedAt`,
 * because the request that changed it sets the pool afterwards.
 */
export async function setPool(
  store: Store,
  pool: Omit<PoolRow, "frozen">,
  plan: Plan | null,
  environmentUpdatedAt: number,
): Promise<void> {
  const existing = await findPoolRow(store, pool.environment_id);
  if (existing) {
    // The hash ignores key order and undefined properties.
    const existingHash = computeKeyedHash("", { ...existing, frozen: decryptPoolPlan(store, existing) });
    if (existingHash === computeKeyedHash("", { ...pool, frozen: plan })) return;
  }
  const row = { ...pool, frozen: plan && planField.encrypt(store.keyring, getPlanOwner(pool), plan) };
  await store.db.transaction().execute(async (db) => {
    await acquireLock(db, "pools");
    const environment = await db
      .selectFrom("environments")
      .select(["updated_at", "archived_at"])
      .where("id", "=", pool.environment_id)
      .executeTakeFirst();
    if (environment?.updated_at !== environmentUpdatedAt || environment.archived_at) return;
    await db
      .insertInto("pools")
      .values(row)
      .onConflict((conflict) => conflict.column("environment_id").doUpdateSet(row))
      .execute();
  });
}

export async function deletePool(store: Store, environmentId: string): Promise<void> {
  await store.db.deleteFrom("pools").where("environment_id", "=", environmentId).execute();
}

export const listPools = (store: Store) => selectPools(store).execute();

export const findPool = (store: Store, environmentId: string) =>
  selectPools(store).where("environment_id", "=", environmentId).executeTakeFirst();

/**
 * Returns the environments that have a pool or are configured for one. The sets differ only after a crash or a race.
 */
export function listPooledEnvironments(store: Store) {
  const configuredEnvironments = store.db
    .selectFrom("environments")
    .select(["id as environment_id", "tenant"])
    .where("has_pool", "=", 1)
    .where("archived_at", "is", null);
  return store.db.selectFrom("pools").select(["environment_id", "tenant"]).union(configuredEnvironments).execute();
}

/** Returns the live sessions that own a pooled sandbox, oldest first. */
export function listPooledSessions({ db }: Store) {
  return db
    .selectFrom("sessions")
    .select(["id", "phase", "pool_key", "claim", "host_id", "error"])
    .where("key_id", "=", POOLED)
    .where("ended_at", "is", null)
    .orderBy("id")
    .execute();
}

/** Returns the deduplication key (`sessions.claim`) of the session that fills one slot of a pool. */
export const formatPoolSlotKey = (environmentId: string, slotIndex: number) => `${environmentId} ${slotIndex}`;

/**
 * Creates the session that fills one slot of a pool. Returns undefined if the pool has no plan, if `findHostId` finds
 * no host with free capacity, or if another worker has filled the slot.
 */
export async function createPooledSession(
  store: Store,
  environmentId: string,
  slotIndex: number,
  findHostId: (capability: HostCapability) => Promise<string | undefined>,
): Promise<SessionRow | undefined> {
  const pool = await findPoolRow(store, environmentId);
  const plan = pool && decryptPoolPlan(store, pool);
  const hostId = plan && (await findHostId(plan.spec.need));
  if (!hostId) return undefined;
  const claim = formatPoolSlotKey(environmentId, slotIndex);
  return createInternalSession(store, pool, { purpose: POOLED, key_id: POOLED, claim, host_id: hostId }, plan);
}

export function selectReadyPooledSandboxes(db: Database, poolKey: string) {
  return db
    .selectFrom("sessions")
    .innerJoin("sandboxes", "sandboxes.id", "sessions.sandbox_id")
    .selectAll("sandboxes")
    .where("key_id", "=", POOLED)
    .where("ended_at", "is", null)
    .where("phase", "=", "ready")
    .where("pool_key", "=", poolKey);
}

/**
 * Replaces the session's sandbox, which has no container yet, with a pooled one, and ends the session that owned that.
 * Returns false if the pooled sandbox is no longer available.
 */
export async function acquirePooledSandbox(transaction: SessionTransaction, sandbox: SandboxRow): Promise<boolean> {
  const { db, session } = transaction;
  const pooledSession = await lockSession(db, sandbox.session_id);
  if (pooledSession?.phase !== "ready" || pooledSession.purpose !== POOLED) return false;
  const pooledTransaction = new SessionTransaction(db, pooledSession);
  await pooledTransaction.updateSession({ sandbox_id: null });
  await applySessionEnd(pooledTransaction, "done");
  await db.deleteFrom("sandboxes").where("id", "=", session.sandbox_id).execute();
  await transaction.updateSession({ sandbox_id: sandbox.id });
  await transaction.updateSandbox({ session_id: session.id, purpose: "session", warm: 1, was_ready: 0 });
  return true;
}

/**
 * Returns true if a caller's session is likely to be using the machine: it became ready in the last `windowMs.ready`,
 * or it is still in setup and was created in the last `windowMs.created`.
 */
export async function hasRecentSessionActivity(
  { db }: Store,
  windowMs: { created: number; ready: number },
): Promise<boolean> {
  const now = Date.now();
  const recentSession = await db
    .selectFrom("sessions")
    .select("id")
    .where("phase", "in", ["queued", "initializing", "ready"])
    .where("purpose", "=", "session")
    .where((eb) =>
      eb.or([
        eb("ready_at", ">", now - windowMs.ready),
        eb("ready_at", "is", null).and("created_at", ">", now - windowMs.created),
      ]),
    )
    .limit(1)
    .executeTakeFirst();
  return recentSession !== undefined;
}
