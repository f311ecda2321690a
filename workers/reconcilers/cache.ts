import type { HostContext } from "../../activities/host-context.ts";
import { chooseEntriesToEvict } from "../../core/cache/eviction.ts";
import { forEachSettled, type PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import type { StageImageStore } from "../../sandbox/provider.ts";
import { evictCacheEntry, listCacheEntries, pruneEvictedCacheEntries } from "../../store/cache/entries.ts";
import { listLiveSandboxes } from "../../store/sandboxes/sandboxes.ts";
import { listLiveSessions } from "../../store/sessions/queries.ts";

/** Protects a recently used entry, so that a session that waited for its build has time to start from it. */
const EVICTION_GRACE_PERIOD_MS = 10_000;

/**
 * Evicts cache entries, and removes the stage images that nothing references. The reads are ordered (images, then
 * builds, then entries) so that an image whose entry is about to be recorded is not removed.
 */
async function evictStageImages({ id, store, settings }: HostContext, stages: StageImageStore): Promise<void> {
  const images = await stages.list();
  if (images.length === 0) return;
  // A build is a session row, so this includes every running build.
  const liveSessionIds = new Set((await listLiveSessions(store)).map((session) => session.id));
  const listSandboxImages = async () => (await listLiveSandboxes(store, id)).map(({ stage_image }) => stage_image);
  const sandboxImages = new Set(await listSandboxImages());
  const now = Date.now();
  const entries = (await listCacheEntries(store, id)).map((entry) => ({
    ...entry,
    isInUse:
      sandboxImages.has(entry.stage_image) ||
      liveSessionIds.has(entry.build_id) ||
      entry.used_at > now - EVICTION_GRACE_PERIOD_MS,
  }));
  for (const entry of chooseEntriesToEvict(entries, settings.BERTH_CACHE_SIZE, now))
    await evictCacheEntry(store, entry);
  const referencedImages = new Set([
    ...(await listCacheEntries(store, id)).map(({ stage_image }) => stage_image),
    ...(await listSandboxImages()),
  ]);
  const orphanedImages = images.filter(
    ({ digest, buildId }) => !referencedImages.has(digest) && !liveSessionIds.has(buildId),
  );
  await forEachSettled(orphanedImages, ({ digest }) => stages.remove(digest));
  await pruneEvictedCacheEntries(store);
}

/** Keeps the host's cached stages within `BERTH_CACHE_SIZE`. */
export function startCacheReconciler(host: HostContext, tasks: PeriodicTasks): void {
  const { stages } = host.provider;
  if (stages) tasks.scheduleTask(5000, "evict cached stages", () => evictStageImages(host, stages));
}
