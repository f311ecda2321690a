/** Applies update requests to stored objects. An omitted field is unchanged, and null clears a field. */

import { ApiError, createValidationError } from "../errors.ts";
import type { Config } from "../schemas/config.ts";
import { metadataInputSchema } from "../schemas/fields.ts";
import type { Metadata } from "../stored/common.ts";
import { getProviderName } from "./capabilities.ts";

/** Returns a shallow merge of `patch` into `stored`, without the fields whose value is null. */
export function patchFields<Fields extends object>(
  stored: Fields | null | undefined,
  patch: { [Key in keyof Fields]?: Fields[Key] | null },
): Fields {
  const patchEntries = Object.entries(patch).filter(([, value]) => value !== undefined);
  const mergedEntries = Object.entries({ ...stored, ...Object.fromEntries(patchEntries) });
  return Object.fromEntries(mergedEntries.filter(([, value]) => value != null)) as Fields;
}

/** Returns the patched metadata; a null `patch` clears it. Throws a validation error if the result exceeds a limit. */
export function patchMetadata(stored: Metadata, patch: Record<string, string | null> | null | undefined): Metadata {
  const patched = patch === null ? {} : patchFields(stored, patch ?? {});
  const [issue] = metadataInputSchema.safeParse(patched).error?.issues ?? [];
  if (issue) throw createValidationError("metadata", `${issue.message}, including the stored pairs`);
  return patched;
}

/** A config update. Unlike in `Config`, a `limited` network policy has only the fields that the caller sent. */
export type ConfigPatch = Omit<Config, "networking" | "setup_networking"> & {
  [Field in "networking" | "setup_networking"]?: Partial<NonNullable<Config["networking"]>> | null;
};

function patchNetworkPolicy(stored: Config["networking"], patch: ConfigPatch["networking"]): Config["networking"] {
  if (patch?.type !== "limited") return patch as Config["networking"];
  const denyAllPolicy = { type: patch.type, allowed_hosts: [], allow_package_managers: false };
  return { ...(stored?.type === "limited" ? stored : denyAllPolicy), ...patch };
}

/**
 * Returns the patched config. `packages`, `limits` and a `limited` policy are merged per field; the rest are replaced.
 */
export function patchConfig(stored: Config, patch: ConfigPatch): Config {
  return patchFields(stored, {
    ...patch,
    packages: patch.packages && patchFields(stored.packages, patch.packages),
    limits: patch.limits && patchFields(stored.limits, patch.limits),
    networking: patchNetworkPolicy(stored.networking, patch.networking),
    setup_networking: patchNetworkPolicy(stored.setup_networking, patch.setup_networking),
  });
}

/** Throws `invalid_config_type_change` if an update changes an environment's provider. */
export function assertSameProvider(stored: Config, updated: Config): void {
  if (getProviderName(stored) === getProviderName(updated)) return;
  const cause = `cannot change from ${stored.type ?? "cloud"} to ${updated.type ?? "cloud"}; create a new environment`;
  throw new ApiError("invalid_config_type_change", `config.type: ${cause}`, "config.type");
}
