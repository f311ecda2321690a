import { MiB } from "../../core/limits.ts";
import { cacheReportFormat } from "../../core/stored/session.ts";
import { stageInputsFormat } from "../../core/stored/spec.ts";
import { findCacheEntryByImage, recordCacheEntry } from "../../store/cache/entries.ts";
import { applySessionEnd } from "../../store/sessions/lifetime.ts";
import { recreateSandbox } from "../../store/sessions/recovery.ts";
import { MAX_CACHE_LAYERS } from "../cache/cached-prefix.ts";
import type { StepHandler } from "../execution/active-step.ts";

/**
 * Each save writes all changes since the container started. Above this size, a new container makes later saves faster.
 */
const MAX_RESAVED_BYTES = 32 * MiB;

/**
 * Saves the build's container as a stage image. The cache entry is recorded together with the step's success; the cache
 * reconciler removes an image that has no entry.
 */
export const saveStage: StepHandler<"saveStage"> = async (step, { isLast }) => {
  const { host, session, sandbox, spec, row, image } = step;
  const { stages } = host.provider;
  if (!stages || !spec.stage || !row.stage_key) throw new Error(`session ${session.id} has no stage to save`);
  const { lineage, inputs, ttlSeconds } = spec.stage;
  const baseEntry = sandbox.stage_image
    ? await findCacheEntryByImage(host.store, host.id, sandbox.stage_image)
    : undefined;
  const stage_image = await stages.save(step.target.containerId, session.id, step.signal);
  // If the container has stopped, its processes may have been killed during a write, and the image may be corrupt.
  await host.shells.assertAlive(step.target);
  const [sizeBytes = 0, baseSizeBytes = 0] = await Promise.all(
    [stage_image, sandbox.stage_image ?? image.digest].map((digest) => stages.getSizeBytes(digest)),
  );
  const { built_at: baseBuiltAt } = (session.cache && cacheReportFormat.parse(session.cache)) || {};
  const built_at = Math.min(session.created_at, baseBuiltAt ? Date.parse(baseBuiltAt) : Number.POSITIVE_INFINITY);
  const entry = {
    host_id: host.id,
    key: row.stage_key,
    image_digest: image.digest,
    stage_image,
    size_bytes: Math.max(0, sizeBytes - baseSizeBytes),
    depth: (baseEntry?.depth ?? 0) + 1,
    base_image: sandbox.stage_image,
    registries: sandbox.registries,
    lineage,
    inputs: stageInputsFormat.stringify(inputs),
    build_id: session.id,
    built_at,
    used_at: Date.now(),
    expires_at: built_at + ttlSeconds * 1000,
  };
  step.onSuccess = async (transaction) => {
    await recordCacheEntry(transaction.db, entry);
    if (isLast) await applySessionEnd(transaction, "done");
    else if (entry.size_bytes > MAX_RESAVED_BYTES && entry.depth < MAX_CACHE_LAYERS)
      await recreateSandbox(transaction, ["resolveImage", "createContainer"]);
  };
  return undefined;
};
