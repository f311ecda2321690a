/** Resolves a sandbox's CPU, memory, process and disk limits. */
import type { z } from "zod";
import { createValidationError } from "../errors.ts";
import { DEFAULT } from "../limits.ts";
import type { Config } from "../schemas/config.ts";
import type { resourceLimitsSchema } from "../stored/spec.ts";

/** `memory`, `disk` and `defaultDisk` are in bytes. */
export type ResourceLimits = z.output<typeof resourceLimitsSchema>;

export const RESOURCE_LIMIT_FIELDS = ["cpus", "memory", "pids", "disk"] as const;

/** Returns `config.limits` with defaults applied. */
export function resolveResourceLimits({ limits }: Config): ResourceLimits {
  return {
    cpus: limits?.cpus ?? DEFAULT.cpus,
    memory: limits?.memory ?? DEFAULT.memoryBytes,
    pids: limits?.pids ?? DEFAULT.pids,
    disk: limits?.disk ?? null,
  };
}

/**
 * Applies the operator's `BERTH_MAX_LIMITS`. A limit that has its default value is lowered to the maximum; any other
 * limit above the maximum throws a validation error.
 */
export function capResourceLimits(limits: ResourceLimits, maxLimits: Config["limits"]): ResourceLimits {
  const defaultLimits = resolveResourceLimits({});
  const cappedLimits = { ...limits };
  for (const field of RESOURCE_LIMIT_FIELDS) {
    const maxValue = maxLimits?.[field];
    if (!maxValue || (limits[field] ?? 0) <= maxValue) continue;
    if (limits[field] !== defaultLimits[field]) {
      throw createValidationError(
        `config.limits.${field}`,
        `must be at most ${maxValue}, which is the operator's BERTH_MAX_LIMITS`,
      );
    }
    cappedLimits[field] = maxValue;
  }
  if (limits.disk === null && maxLimits?.disk && maxLimits.disk < DEFAULT.diskBytes) {
    cappedLimits.defaultDisk = maxLimits.disk;
  }
  return cappedLimits;
}
