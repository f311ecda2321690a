/** Builds a session's `cache` field: how many steps were cached, and the reason for a miss. */
import type { Stage, StageInputs } from "../plan/spec.ts";
import type { CacheReport } from "../schemas/responses/sessions.ts";
import { formatTimestamp } from "../timestamps.ts";

/** The result of a cache lookup on one engine. Timestamps are epoch milliseconds. */
export interface CacheLookupResult {
  now: number;
  stage: Stage;
  imageDigest: string;
  /** The names of all steps of the stage. */
  stepNames: string[];
  /** The longest cached prefix of the stage. `length` is its number of steps. */
  cachedPrefix: { length: number; builtAt: number } | undefined;
  /** An entry that exists but cannot be used, for the whole stage or else for the first uncached step. */
  unusableEntry: { builtAt: number; isEvicted: boolean; isExpired: boolean } | undefined;
  /** The same environment's most recent build on this engine. */
  previousBuild: { imageDigest: string; inputs: StageInputs } | undefined;
}

const STAGE_INPUT_NAMES = ["env", "limits", "setup_networking"] as const satisfies (keyof StageInputs)[];

function getMissReason(lookup: CacheLookupResult): CacheReport["miss_reason"] {
  const { now, stage, imageDigest, stepNames, cachedPrefix, unusableEntry, previousBuild } = lookup;
  if (unusableEntry?.isExpired) {
    const ageSeconds = Math.round((now - unusableEntry.builtAt) / 1000);
    return {
      code: "expired",
      message: `the cached stage was ${ageSeconds} s old, and cache_ttl_seconds is ${stage.ttlSeconds}`,
    };
  }
  if (unusableEntry?.isEvicted) return { code: "evicted", message: "the cached stage was evicted from this host" };
  if (unusableEntry) {
    return { code: "changed", message: "the cached stage was built without reading the image's package registries" };
  }
  const stepChangedReason = {
    code: "changed",
    message: `step "${stepNames[cachedPrefix?.length ?? 0]}" is new, has changed or has not succeeded on this host`,
  } as const;
  if (cachedPrefix) return stepChangedReason;
  if (!previousBuild) return { code: "first_build", message: "the stage has not been built on this host" };
  const changedInputs = [
    ...(previousBuild.imageDigest === imageDigest ? [] : ["the image"]),
    ...STAGE_INPUT_NAMES.filter((name) => previousBuild.inputs[name] !== stage.inputs[name]),
  ];
  if (changedInputs.length === 0) return stepChangedReason;
  return { code: "changed", message: `${changedInputs.join(" and ")} changed` };
}

/** Returns the report for a hit, a partial hit or a miss. */
export function buildCacheReport(lookup: CacheLookupResult): CacheReport {
  const { now, cachedPrefix, stepNames } = lookup;
  const isFullHit = cachedPrefix?.length === stepNames.length;
  return {
    status: isFullHit ? "hit" : cachedPrefix ? "partial" : "miss",
    cached_steps: cachedPrefix?.length ?? 0,
    built_at: cachedPrefix ? formatTimestamp(cachedPrefix.builtAt) : null,
    age_seconds: cachedPrefix ? Math.max(0, Math.round((now - cachedPrefix.builtAt) / 1000)) : null,
    miss_reason: isFullHit ? null : getMissReason(lookup),
  };
}

/**
 * Returns the report for a stage that cannot be cached, or undefined if it can. An image with volumes cannot be cached:
 * a container commit excludes volumes, so the files that the stage wrote to one would be lost.
 */
export function buildUncacheableReport({ ttlSeconds }: Stage, imageVolumes: string[]): CacheReport | undefined {
  const [volume] = imageVolumes;
  if (ttlSeconds > 0 && !volume) return undefined;
  const message =
    ttlSeconds > 0 ? `the image declares the volume ${volume}, which cannot be cached` : "caching is disabled";
  return {
    status: "off",
    cached_steps: 0,
    built_at: null,
    age_seconds: null,
    miss_reason: { code: "not_cacheable", message },
  };
}
