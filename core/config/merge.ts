/**
 * Merges a session's inline config into its environment's config. A session can restrict its environment but not widen
 * it.
 */
import { type CommandPolicy, findUncoveredAllowRule } from "../command-policy/rules.ts";
import { createValidationError } from "../errors.ts";
import { DEFAULT } from "../limits.ts";
import { allowsPackageRegistries, findNetworkPolicyViolation, type Networking } from "../network/policy.ts";
import type { Config } from "../schemas/config.ts";
import { getProviderName } from "./capabilities.ts";
import { getImageRegistry } from "./credentials.ts";
import { resolveCommandPolicy, resolveNetworking } from "./defaults.ts";
import { mapPackageManagers } from "./package-managers.ts";
import { RESOURCE_LIMIT_FIELDS, resolveResourceLimits } from "./resource-limits.ts";

function omitNullishFields<Fields extends object>(fields: Fields | null | undefined): Partial<Fields> {
  return Object.fromEntries(Object.entries(fields ?? {}).filter(([, value]) => value != null)) as Partial<Fields>;
}

/** `violation` is a relative clause about the environment's setting, such as `which is "none"`. */
const createWideningError = (field: string, violation: string) =>
  createValidationError(field, `may only narrow the environment's, ${violation}`);

/** Throws a validation error for `field` if `policy` allows traffic that `environmentPolicy` does not. */
export function assertNetworkPolicyWithin(environmentPolicy: Networking, policy: Networking, field: string): void {
  const violation = findNetworkPolicyViolation(environmentPolicy, policy);
  if (violation) throw createWideningError(field, violation);
}

/** The inline `allow` list must be a subset of the environment's, and replaces it. The `deny` lists are combined. */
function mergeCommandPolicies(environment: Config, inline: Config): CommandPolicy | null {
  const environmentPolicy = resolveCommandPolicy(environment);
  const inlinePolicy = resolveCommandPolicy(inline);
  if (!environmentPolicy || !inlinePolicy) return environmentPolicy ?? inlinePolicy;
  const uncoveredRule = findUncoveredAllowRule(environmentPolicy, inlinePolicy);
  if (uncoveredRule) {
    throw createWideningError("config.command_policy.allow", `which does not allow "${uncoveredRule}"`);
  }
  return {
    allow: inlinePolicy.allow ?? environmentPolicy.allow,
    deny: [...new Set([...environmentPolicy.deny, ...inlinePolicy.deny])],
  };
}

function assertOverridesAllowed(environment: Config, inline: Config): void {
  if (inline.type && getProviderName(inline) !== getProviderName(environment)) {
    throw createValidationError("config.type", "is fixed by the environment");
  }
  if (inline.host && inline.host !== environment.host) {
    throw createValidationError("config.host", "is fixed by the environment");
  }
  const allowsRegistries = [environment.networking, environment.setup_networking].some(
    (policy) => policy && allowsPackageRegistries(policy),
  );
  if (allowsRegistries && inline.image && inline.image !== environment.image) {
    throw createValidationError(
      "config.image",
      "cannot be overridden, because the environment sets allow_package_managers, which allows the registries configured in the image",
    );
  }
  for (const field of ["networking", "setup_networking"] as const) {
    const policy = inline[field];
    if (policy) assertNetworkPolicyWithin(resolveNetworking(environment[field]), policy, `config.${field}`);
  }
  if (inline.cache_ttl_seconds && environment.cache_ttl_seconds === 0) {
    throw createValidationError("config.cache_ttl_seconds", "must be 0, because the environment disables caching");
  }
  const maxLimits = { ...resolveResourceLimits(environment), disk: environment.limits?.disk ?? DEFAULT.diskBytes };
  for (const field of RESOURCE_LIMIT_FIELDS) {
    if ((inline.limits?.[field] ?? 0) > maxLimits[field]) {
      throw createWideningError(`config.limits.${field}`, `which is ${maxLimits[field]}`);
    }
  }
}

/**
 * Returns `environment` overridden by `inline`, whose null and missing fields are inherited. Throws a validation error
 * if `inline` widens a policy or a limit, or overrides a field that the environment fixes.
 */
export function mergeConfig(environment: Config, inline: Config): Config {
  assertOverridesAllowed(environment, inline);
  const usesOtherRegistry =
    inline.image && getImageRegistry(inline.image) !== getImageRegistry(environment.image ?? "");
  return {
    ...environment,
    // The credentials for one registry must not be sent to another.
    ...(usesOtherRegistry && { image_credential_id: null }),
    ...omitNullishFields(inline),
    env: { ...environment.env, ...inline.env },
    packages: mapPackageManagers((manager) => inline.packages?.[manager] ?? environment.packages?.[manager]),
    command_policy: mergeCommandPolicies(environment, inline),
    limits: { ...environment.limits, ...omitNullishFields(inline.limits) },
  };
}
