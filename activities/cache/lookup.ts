/** Looks up the cached steps and the pooled sandbox that shorten a session's setup. */

import { buildCacheReport, buildUncacheableReport } from "../../core/cache/report.ts";
import { SessionFailureError, SupersededError } from "../../core/errors.ts";
import type { ImageInfo } from "../../core/exec/context.ts";
import type { CacheReport } from "../../core/schemas/responses/sessions.ts";
import { cacheReportFormat } from "../../core/stored/session.ts";
import { stageInputsFormat } from "../../core/stored/spec.ts";
import { detectSandboxLoss } from "../../sandbox/provider.ts";
import { findLatestCacheEntryInLineage, useCacheEntry } from "../../store/cache/entries.ts";
import { acquirePooledSandbox, selectReadyPooledSandboxes } from "../../store/cache/pools.ts";
import type { SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { applySessionEnd } from "../../store/sessions/lifetime.ts";
import { listStageSteps, markStepsCached } from "../../store/sessions/steps.ts";
import type { SessionTransaction } from "../../store/sessions/transaction.ts";
import type { ActiveStep } from "../execution/active-step.ts";
import { type CachedPrefix, findCachedPrefix, getMinBuildTime } from "./cached-prefix.ts";

interface CacheLookupResult {
  report: CacheReport | null;
  prefix?: CachedPrefix | undefined;
}

/** Finds the cached prefix of the session's stage, and builds the report that explains a cache miss. */
async function lookUpCache(step: ActiveStep, image: ImageInfo): Promise<CacheLookupResult> {
  const { host, session, spec } = step;
  const { stage } = spec;
  if (!stage || !host.provider.stages) return { report: null };
  const uncacheableReport = buildUncacheableReport(stage, image.volumes);
  if (uncacheableReport && session.purpose !== "session")
    throw new SessionFailureError(
      "image_unavailable",
      `the stage cannot be cached: ${uncacheableReport.miss_reason?.message}`,
    );
  if (uncacheableReport) return { report: uncacheableReport };

  const steps = await listStageSteps(host.store.db, session.id);
  const keys = steps.map(({ stage_key }) => stage_key);
  const { entriesByKey, prefix } = await findCachedPrefix(step, stage, image.digest, keys);
  const cachedStepCount = prefix?.keys.length ?? 0;
  if (steps.slice(cachedStepCount).some(({ state }) => state !== "pending"))
    throw new SessionFailureError("image_unavailable", "the image that this build cached was removed from the engine");
  const unusableEntry = entriesByKey.get(keys.at(-1) ?? "") ?? entriesByKey.get(keys[cachedStepCount] ?? "");
  const previousEntry = prefix ? undefined : await findLatestCacheEntryInLineage(host.store, host.id, stage.lineage);
  const report = buildCacheReport({
    now: Date.now(),
    stage,
    imageDigest: image.digest,
    stepNames: steps.map(({ name }) => name),
    cachedPrefix: prefix && { length: cachedStepCount, builtAt: prefix.entry.built_at },
    unusableEntry: unusableEntry && {
      builtAt: unusableEntry.built_at,
      isEvicted: !unusableEntry.stage_image,
      isExpired: unusableEntry.built_at < getMinBuildTime(step, stage),
    },
    previousBuild: previousEntry && {
      imageDigest: previousEntry.image_digest,
      inputs: stageInputsFormat.parse(previousEntry.inputs),
    },
  });
  return { report, prefix };
}

/** Finds a running pooled sandbox with the same image and stage image that a new container would have. */
async function findPooledSandbox(
  { host, session }: ActiveStep,
  image: ImageInfo,
  { report, prefix }: CacheLookupResult,
): Promise<SandboxRow | undefined> {
  if (session.purpose !== "session" || !session.pool_key || (report && report.status !== "hit")) return undefined;
  const readySandboxes = await selectReadyPooledSandboxes(host.store.db, session.pool_key)
    .where("sandboxes.host_id", "=", host.id)
    .where("image_digest", "=", image.digest)
    .execute();
  const candidates = readySandboxes.filter(({ stage_image }) => stage_image === (prefix?.entry.stage_image ?? null));
  // A random start index keeps concurrent sessions from all choosing the same sandbox.
  const startIndex = Math.floor(Math.random() * candidates.length);
  for (const candidate of [...candidates.slice(startIndex), ...candidates.slice(0, startIndex)]) {
    if (!detectSandboxLoss(await host.provider.inspect(candidate.id), candidate.started_at)) return candidate;
  }
  return undefined;
}

/**
 * Looks up the cache and the pool, and returns a function that applies the result in a transaction.
 * That function throws `SupersededError` if another session acquired the pooled sandbox first.
 */
export async function lookUpCacheAndPool(
  step: ActiveStep,
  image: ImageInfo,
): Promise<(transaction: SessionTransaction) => Promise<void>> {
  const cacheResult = await lookUpCache(step, image);
  const pooledSandbox = await findPooledSandbox(step, image, cacheResult);
  const { report, prefix } = cacheResult;
  return async (transaction) => {
    if (prefix) {
      await useCacheEntry(transaction, prefix.entry, prefix.keys, step.spec.stage?.ttlSeconds ?? 0);
      await markStepsCached(transaction, prefix.keys);
    }
    if (report) await transaction.updateSession({ cache: cacheReportFormat.stringify(report) });
    if (pooledSandbox && !(await acquirePooledSandbox(transaction, pooledSandbox))) throw new SupersededError();
    if (report || step.session.pool_key)
      await transaction.emitEvents({ type: "session.cache_checked", cache: report, warm: Boolean(pooledSandbox) });
    if (transaction.session.purpose === "build" && report?.status === "hit") await applySessionEnd(transaction, "done");
  };
}
