import type { Stage } from "../../core/plan/spec.ts";
import { type CacheEntryRow, evictCacheEntry, findCacheEntries } from "../../store/cache/entries.ts";
import type { ActiveStep } from "../execution/active-step.ts";

/** The maximum number of layers that the cache adds to an image. Docker allows about 125, including the image's own. */
export const MAX_CACHE_LAYERS = 40;

/** The leading steps of a stage that are cached: their cache keys, and the entry of the last one. */
export interface CachedPrefix {
  entry: CacheEntryRow;
  keys: string[];
}

/** Returns the earliest `built_at` of a cache entry that the session accepts, in ms since the Unix epoch. */
export const getMinBuildTime = ({ sandbox }: ActiveStep, stage: Stage) =>
  stage.notBefore ?? sandbox.created_at - stage.ttlSeconds * 1000;

/**
 * Finds the longest prefix of `keys` that has a usable cache entry on the host, and evicts entries whose image is
 * missing from the engine. Also returns all entries for `keys`, from which the cause of a cache miss is derived.
 */
export async function findCachedPrefix(step: ActiveStep, stage: Stage, imageDigest: string, keys: string[]) {
  const { store, provider, id: host_id } = step.host;
  const rows = await findCacheEntries(store, { host_id, image_digest: imageDigest }, keys);
  const entriesByKey = new Map(rows.map((entry) => [entry.key, entry]));
  for (let length = keys.length; length > 0; length--) {
    const entry = entriesByKey.get(keys[length - 1] ?? "");
    if (!entry?.stage_image || entry.built_at < getMinBuildTime(step, stage)) continue;
    if ((step.spec.readsRegistries && !entry.registries) || (length < keys.length && entry.depth >= MAX_CACHE_LAYERS))
      continue;
    if ((await provider.stages?.getSizeBytes(entry.stage_image)) !== undefined)
      return { entriesByKey, prefix: { entry, keys: keys.slice(0, length) } };
    await evictCacheEntry(store, entry);
    entriesByKey.set(entry.key, { ...entry, stage_image: null });
  }
  return { entriesByKey, prefix: undefined };
}
