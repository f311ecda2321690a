/** Resolves optional config fields to their effective values. */
import type { CommandPolicy } from "../command-policy/rules.ts";
import { DEFAULT } from "../limits.ts";
import type { Networking } from "../network/policy.ts";
import type { Config } from "../schemas/config.ts";
import { getProviderName } from "./capabilities.ts";

/** Returns `policy`, or the `unrestricted` policy if there is none. */
export const resolveNetworking = (policy: Networking | null | undefined): Networking =>
  policy ?? { type: "unrestricted" };

/** Returns the maximum age of a cached stage. It is 0, which disables caching, for providers other than `docker`. */
export const resolveCacheTtlSeconds = (config: Config) =>
  getProviderName(config) === "docker" ? (config.cache_ttl_seconds ?? DEFAULT.cacheTtlSeconds) : 0;

/** Returns the config's command policy with defaults applied, or null if it has none. */
export function resolveCommandPolicy({ command_policy: policy }: Config): CommandPolicy | null {
  return policy ? { allow: policy.allow ?? null, deny: policy.deny ?? [] } : null;
}
