import { getProviderName } from "../../core/config/capabilities.ts";
import { resolveCommandPolicy, resolveNetworking } from "../../core/config/defaults.ts";
import { mapPackageManagers } from "../../core/config/package-managers.ts";
import { resolveResourceLimits } from "../../core/config/resource-limits.ts";
import { DEFAULT } from "../../core/limits.ts";
import { buildResourceView } from "../../core/plan/resources.ts";
import type { Config } from "../../core/schemas/config.ts";
import type { EnvironmentResponse } from "../../core/schemas/responses/environments.ts";
import { metadataFormat } from "../../core/stored/common.ts";
import type { EnvironmentRecord } from "../../store/resources/environments.ts";
import { serializeArchivableTimestamps } from "./common.ts";

/** Applies the defaults, and omits `env`, tokens and inline file data. */
function serializeConfig(config: Config): EnvironmentResponse["config"] {
  const networking = resolveNetworking(config.networking);
  return {
    type: config.type ?? "cloud",
    host: config.host ?? null,
    image: config.image ?? null,
    image_credential_id: config.image_credential_id ?? null,
    credential_env: config.credential_env ?? [],
    dockerfile_commands: config.dockerfile_commands ?? [],
    ca_certificates: config.ca_certificates ?? [],
    user: config.user ?? null,
    cwd: config.cwd ?? null,
    packages: { type: "packages", ...mapPackageManagers((manager) => config.packages?.[manager] ?? []) },
    resources: (config.resources ?? []).map(buildResourceView),
    setup_commands: (config.setup_commands ?? []).map(({ env: _env, ...step }) => step),
    networking: networking.type === "limited" ? { ...networking, allow_mcp_servers: false } : networking,
    setup_networking: resolveNetworking(config.setup_networking),
    limits: getProviderName(config) === "docker" ? resolveResourceLimits(config) : null,
    command_policy: resolveCommandPolicy(config),
    cache_ttl_seconds: config.cache_ttl_seconds ?? DEFAULT.cacheTtlSeconds,
    pool: config.pool ?? null,
  };
}

export function serializeEnvironment(environment: EnvironmentRecord): EnvironmentResponse {
  return {
    id: environment.id,
    type: "environment",
    name: environment.name,
    description: environment.description,
    metadata: metadataFormat.parse(environment.metadata),
    config: serializeConfig(environment.config),
    ...serializeArchivableTimestamps(environment),
  };
}
