/** The index of each host's cached stages. An image is used only once it has a row, so an incomplete one never is. */

import { SupersededError } from "../../core/errors.ts";
import { acquireLock } from "../database/locks.ts";
import type { Database, Row } from "../schema/tables.ts";
import type { SessionTransaction } from "../sessions/transaction.ts";
import type { Store } from "../store.ts";

export type CacheEntryRow = Row<"cache_entries">;

/** The host and the base image for which a cache key is looked up. */
export type CacheLocation = Pick<CacheEntryRow, "host_id" | "image_digest">;

/**
 * How long the row of an evicted entry is retained after its last use, so that a cache miss can report the eviction.
 */
const EVICTED_ENTRY_RETENTION_MS = 7 * 24 * 3600 * 1000;

const selectHostCacheEntries = (db: Database, hostId: string) =>
  db.selectFrom("cache_entries").selectAll().where("host_id", "=", hostId);

/** Returns the entries with these `keys`, including evicted and expired ones. */
export function findCacheEntries(
  store: Store,
  { host_id, image_digest }: CacheLocation,
  keys: string[],
): Promise<CacheEntryRow[]> {
  return selectHostCacheEntries(store.db, host_id)
    .where("key", "in", keys)
    .where("image_digest", "=", image_digest)
    .execute();
}

export function findCacheEntryByImage(
  store: Store,
  hostId: string,
  stageImage: string,
): Promise<CacheEntryRow | undefined> {
  return selectHostCacheEntries(store.db, hostId).where("stage_image", "=", stageImage).executeTakeFirst();
}

/** Returns the most recently used entry of `lineage` on a host. */
export function findLatestCacheEntryInLineage(
  store: Store,
  hostId: string,
  lineage: string,
): Promise<CacheEntryRow | undefined> {
  return selectHostCacheEntries(store.db, hostId)
    .where("lineage", "=", lineage)
    .orderBy("used_at", "desc")
    .limit(1)
    .executeTakeFirst();
}

/** Returns a host's entries that have not been evicted. */
export function listCacheEntries(store: Store, hostId: string): Promise<CacheEntryRow[]> {
  return selectHostCacheEntries(store.db, hostId).where("stage_image", "is not", null).execute();
}

/**
 * Inserts or replaces an entry. An entry with a later `built_at` is replaced only if it was evicted, or if it lacks
 * `registries` and the new one has them.
 */
export async function recordCacheEntry(db: Database, entry: CacheEntryRow): Promise<void> {
  await db
    .insertInto("cache_entries")
    .values(entry)
    .onConflict((conflict) =>
      conflict
        .columns(["host_id", "key", "image_digest"])
        .doUpdateSet(entry)
        .where((eb) =>
          eb.or([
            eb("cache_entries.stage_image", "is", null),
            eb("cache_entries.built_at", "<=", entry.built_at),
            ...(entry.registries ? [eb("cache_entries.registries", "is", null)] : []),
          ]),
        ),
    )
    .execute();
}

/**
 * Makes the session's sandbox start from `entry`, and marks the entry as used. Throws `SupersededError` if it has been
 * evicted since it was read.
 *
 * @param prefixKeys The keys of `entry` and of every shorter prefix of its stage, which are marked as used too.
 */
export async function useCacheEntry(
  transaction: SessionTransaction,
  entry: CacheEntryRow,
  prefixKeys: string[],
  ttlSeconds: number,
): Promise<void> {
  const { host_id, image_digest, stage_image, registries } = entry;
  const expiresAt = entry.built_at + ttlSeconds * 1000;
  // Sessions that share prefixes would otherwise lock those rows in different orders, and could deadlock.
  await acquireLock(transaction.db, host_id);
  const updatedRows = await transaction.db
    .updateTable("cache_entries")
    .set({ used_at: Date.now(), ...(expiresAt > entry.expires_at && { expires_at: expiresAt }) })
    .where((eb) => eb.and({ host_id, image_digest }))
    .where("key", "in", prefixKeys)
    .returning("stage_image")
    .execute();
  if (!updatedRows.some((row) => row.stage_image === stage_image)) throw new SupersededError();
  await transaction.updateSandbox({ stage_image, registries });
}

/** Marks an entry as evicted, unless it has been used or replaced since it was read. */
export async function evictCacheEntry(
  store: Store,
  { host_id, key, image_digest, stage_image, used_at }: CacheEntryRow,
): Promise<void> {
  await store.db
    .updateTable("cache_entries")
    .set({ stage_image: null })
    .where((eb) => eb.and({ host_id, key, image_digest, stage_image, used_at }))
    .execute();
}

/** Deletes the rows of evicted entries whose retention period has ended. */
export async function pruneEvictedCacheEntries(store: Store): Promise<void> {
  await store.db
    .deleteFrom("cache_entries")
    .where("stage_image", "is", null)
    .where("used_at", "<", Date.now() - EVICTED_ENTRY_RETENTION_MS)
    .execute();
}
