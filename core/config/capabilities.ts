/** Matches a config to the providers and hosts that can run it. */
import type { z } from "zod";
import { createValidationError } from "../errors.ts";
import { isPathWithin } from "../exec/paths.ts";
import { DEFAULT } from "../limits.ts";
import { type DeclaredResource, getMountPath } from "../plan/resources.ts";
import type { Config } from "../schemas/config.ts";
import type { SetupStep } from "../schemas/steps.ts";
import type { hostCapabilitySchema } from "../stored/hosts.ts";

/**
 * A kind of sandbox that a host can run. A host has a list of capabilities, and a session requires exactly one. The
 * `local` and `ssh` capabilities include a tenant name, so that a machine without isolation is available to only one
 * tenant.
 */
export type HostCapability = z.output<typeof hostCapabilitySchema>;
export type ProviderName = "docker" | "local" | "ssh";

export const formatLocalCapability = (tenant: string): HostCapability => `local:${tenant}`;
export const formatSshCapability = (tenant: string, hostName: string): HostCapability => `ssh:${tenant}:${hostName}`;

export const isContainerCapability = (capability: HostCapability) => capability.startsWith("docker");

/** Returns the provider for `config.type`. The type `cloud`, which is the default, is an alias of `docker`. */
export const getProviderName = ({ type }: Config): ProviderName =>
  type === "ssh" || type === "local" ? type : "docker";

/** Returns the capability that a host must have to run `config` for `tenant`. */
export function getRequiredCapability(config: Config, tenant: string): HostCapability {
  if (config.type === "ssh") return formatSshCapability(tenant, config.host ?? "");
  if (config.type === "local") return formatLocalCapability(tenant);
  return config.limits?.disk ? "docker+disk" : "docker";
}

/** The fields that require a container. On a shared machine, `packages` would remain installed after the session. */
const CONTAINER_ONLY_FIELDS = [
  "image",
  "image_credential_id",
  "dockerfile_commands",
  "ca_certificates",
  "user",
  "packages",
  "limits",
  "cache_ttl_seconds",
  "pool",
] as const;

/** Returns true if `value` contains a non-null scalar at any depth, other than the tag in `{ type: "packages" }`. */
function hasScalarValue(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return value != null && value !== "packages";
  return Object.values(value).some(hasScalarValue);
}

/**
 * Throws a validation error if the config's provider cannot enforce one of its settings. The `ssh` and `local`
 * providers map `/workspace` to the session's own directory and write nowhere else, so they reject paths outside it.
 */
export function assertProviderSupportsConfig(
  config: Config,
  steps: Partial<SetupStep>[],
  resources: DeclaredResource[],
): void {
  const provider = getProviderName(config);
  if ((provider === "ssh") !== Boolean(config.host)) {
    const cause = provider === "ssh" ? "is required with type ssh" : "applies only to type ssh";
    throw createValidationError("config.host", cause);
  }
  if (provider === "docker") return;

  const createUnsupportedError = (field: string, feature = "this setting") =>
    createValidationError(field, `type ${provider} provides no isolation, so it does not support ${feature}`);
  for (const field of CONTAINER_ONLY_FIELDS) {
    if (hasScalarValue(config[field])) throw createUnsupportedError(`config.${field}`);
  }
  for (const field of ["networking", "setup_networking"] as const) {
    if ((config[field]?.type ?? "unrestricted") !== "unrestricted") throw createUnsupportedError(`config.${field}`);
  }
  if (steps.some(({ user }) => user)) throw createUnsupportedError("config.setup_commands", "a step with user");
  if (steps.some(({ cache }) => cache)) throw createUnsupportedError("config.setup_commands", "a step with cache");
  if (config.cwd && !isPathWithin(DEFAULT.cwd, config.cwd)) {
    throw createUnsupportedError("config.cwd", `a directory outside ${DEFAULT.cwd}`);
  }
  for (const { resource, field } of resources) {
    if (resource.type === "directory") throw createUnsupportedError(`${field}.type`, 'a resource of type "directory"');
    if (!isPathWithin(DEFAULT.cwd, getMountPath(resource))) {
      throw createUnsupportedError(`${field}.mount_path`, `a path outside ${DEFAULT.cwd}`);
    }
  }
}
