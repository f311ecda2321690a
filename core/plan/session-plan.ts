/** Converts a create-session request into a resolved spec and an ordered list of steps. */
import { computePoolKey, computeStageKeys } from "../cache/keys.ts";
import { assertProviderSupportsConfig, getProviderName, getRequiredCapability } from "../config/capabilities.ts";
import {
  assertSecretsWithinLimit,
  type CredentialResolver,
  resolveCredentialEnv,
  resolveRegistryCredentials,
} from "../config/credentials.ts";
import { resolveCacheTtlSeconds, resolveCommandPolicy, resolveNetworking } from "../config/defaults.ts";
import { mergeConfig } from "../config/merge.ts";
import { capResourceLimits, resolveResourceLimits } from "../config/resource-limits.ts";
import { createValidationError } from "../errors.ts";
import { allowsPackageRegistries } from "../network/policy.ts";
import type { Config } from "../schemas/config.ts";
import type { CreateSessionRequest } from "../schemas/requests.ts";
import {
  buildCertificateEntries,
  buildCommandEntry,
  buildNetworkEntry,
  buildPackageEntries,
  planDockerfileCommands,
} from "./entries.ts";
import type { PlanLookups } from "./lookups.ts";
import { batchFileEntries, buildRepositoryUpdateEntries, buildResourceEntry } from "./resource-entries.ts";
import {
  assertNoMountOverlap,
  type DeclaredResource,
  getMountPath,
  getStageResources,
  listDeclaredResources,
  mapInMountOrder,
} from "./resources.ts";
import type { PlanEntry, ResolvedSpec } from "./spec.ts";

/** Shorter values of environment variables are not masked. Credentials are masked at any length. */
const MIN_MASKED_ENV_VALUE_LENGTH = 8;

/** Stub lookups that accept every ID, for a plan that is validated or displayed but never run. */
const DRY_RUN_LOOKUPS: PlanLookups = {
  tenant: "",
  getCredential: () => ({ name: "CREDENTIAL", value: "user:password", hosts: null }),
  getArtifactFileId: (artifactId) => artifactId,
  getFileInfo: (fileId) => ({ size: 0, digest: fileId }),
  computeHash: () => "unchecked",
  maxLimits: null,
};

export interface PlannedSession {
  /** The caller adds `crlfScripts`, which requires reading the mounted files. */
  spec: Omit<ResolvedSpec, "crlfScripts">;
  plan: PlanEntry[];
  resources: DeclaredResource[];
}

/**
 * Validates a request and returns its spec and plan. Throws an `ApiError` for an invalid request.
 *
 * @param environment The config of the request's environment. If null, the inline config takes its role.
 */
export function planSession(
  request: CreateSessionRequest,
  environment: Config | null,
  defaultImage: string,
  lookups: PlanLookups = DRY_RUN_LOOKUPS,
): PlannedSession {
  const { config, resources } = resolveRequest(request, environment);

  // Records the credential values that enter the sandbox, which must be masked in its output.
  const injectedCredentials: string[] = [];
  const getAndRecordCredential: CredentialResolver = (id, field) => {
    const credential = lookups.getCredential(id, field);
    injectedCredentials.push(credential.value);
    return credential;
  };

  const image = config.image ?? defaultImage;
  const registryCredentials = config.image_credential_id
    ? resolveRegistryCredentials(lookups.getCredential, config.image_credential_id, image)
    : null;
  const { imageSettings, stageSteps, sessionSteps } = planSetupSteps(config, request.post_create_command, resources, {
    ...lookups,
    getCredential: getAndRecordCredential,
  });

  const credentialEnv = resolveCredentialEnv(getAndRecordCredential, config.credential_env, "config.credential_env");
  const env = { ...config.env, ...credentialEnv };
  const stageEnv = (environment ?? request.config)?.env ?? {};
  const networking = resolveNetworking(config.networking);
  const setupNetworking = resolveNetworking(config.setup_networking);
  const specWithoutKeys = {
    need: getRequiredCapability(config, lookups.tenant),
    commandPolicy: resolveCommandPolicy(config),
    image,
    imageSettings,
    user: config.user ?? null,
    cwd: config.cwd ?? null,
    env,
    stageEnv,
    limits: capResourceLimits(resolveResourceLimits(config), lookups.maxLimits),
    setupNetworking,
    networking,
    networkingCeiling: resolveNetworking(environment?.networking),
    directories: resources.flatMap(({ resource }) =>
      resource.type === "directory"
        ? [{ hostPath: resource.host_path, mountPath: resource.mount_path, writable: resource.access === "rw" }]
        : [],
    ),
    // The registry settings must be read before the stage runs. A pool always reads them, because any of its sandboxes
    // may be acquired by a session that sets `allow_package_managers`.
    readsRegistries:
      [setupNetworking, networking].some(allowsPackageRegistries) ||
      Boolean(config.pool?.size && stageSteps.length > 0),
    ...collectSecrets([env, stageEnv], [...stageSteps, ...sessionSteps], injectedCredentials),
  };

  const environmentId = request.environment_id ?? null;
  const { stage, entries: stageEntries } = computeStageKeys(
    stageSteps,
    specWithoutKeys,
    { environmentId, ttlSeconds: resolveCacheTtlSeconds(config) },
    lookups,
  );
  const poolKey =
    environmentId && config.pool?.size ? computePoolKey(environmentId, specWithoutKeys, stageEntries, lookups) : null;

  const isContainer = getProviderName(config) === "docker";
  const imageEntry: PlanEntry = {
    id: "image",
    kind: "image",
    name: isContainer ? `image ${image}` : `reach ${config.host ?? "the worker's machine"}`,
    operation: "resolveImage",
    input: { login: registryCredentials },
  };
  const containerEntry: PlanEntry = {
    id: "container",
    kind: "container",
    name: isContainer ? "create container" : "create workspace",
    operation: "createContainer",
    input: {},
  };
  const plan = [
    imageEntry,
    // A container is created from the stage's image. The other providers run the stage in the session's workspace.
    ...(isContainer ? [...stageEntries, containerEntry] : [containerEntry, ...stageEntries]),
    ...sessionSteps,
    buildNetworkEntry(networking),
  ];
  return { spec: { ...specWithoutKeys, stage, poolKey }, plan, resources };
}

/**
 * Merges the request's config and resources with the environment's, and checks the constraints that span several
 * fields.
 */
function resolveRequest(
  request: CreateSessionRequest,
  environment: Config | null,
): { config: Config; resources: DeclaredResource[] } {
  const inlineConfig = request.config ?? {};
  if (inlineConfig.pool) throw createValidationError("config.pool", "applies only to an environment");
  if (request.post_create_command?.cache) {
    throw createValidationError("post_create_command.cache", "applies only to setup_commands");
  }
  const config = environment ? mergeConfig(environment, inlineConfig) : inlineConfig;
  const resources = [
    ...listDeclaredResources("config.resources", config.resources),
    ...listDeclaredResources("resources", request.resources),
  ];
  assertNoMountOverlap(resources);
  const steps = [...(config.setup_commands ?? []), request.post_create_command ?? {}];
  assertProviderSupportsConfig(config, steps, resources);
  return { config, resources };
}

/** Returns the cacheable `stageSteps`, and the `sessionSteps` that run after them in every session. */
function planSetupSteps(
  config: Config,
  postCreateCommand: CreateSessionRequest["post_create_command"],
  resources: DeclaredResource[],
  lookups: PlanLookups,
): { imageSettings: ResolvedSpec["imageSettings"]; stageSteps: PlanEntry[]; sessionSteps: PlanEntry[] } {
  const dockerfile = planDockerfileCommands(config);
  const stageResources = getStageResources(resources, config.resources?.length ?? 0);
  const buildMountEntries = ({ isInStage }: { isInStage: boolean }) =>
    batchFileEntries(
      mapInMountOrder(resources, (resource, index) =>
        stageResources.has(resource) === isInStage ? buildResourceEntry(resource, index, lookups) : undefined,
      ),
    );
  const buildSetupCommandEntries = ({ isInStage }: { isInStage: boolean }) =>
    (config.setup_commands ?? []).flatMap((step, index) =>
      Boolean(step.cache) === isInStage
        ? buildCommandEntry(step, `setup-${index}`, `config.setup_commands[${index}]`, lookups.getCredential)
        : [],
    );

  const stageSteps = [
    ...buildCertificateEntries(config),
    ...dockerfile.entries,
    ...buildPackageEntries(config),
    ...buildMountEntries({ isInStage: true }),
    ...buildSetupCommandEntries({ isInStage: true }),
  ];
  const stageMountPaths = [...stageResources].map(({ resource }) => getMountPath(resource));
  const sessionSteps = [
    ...(resolveCacheTtlSeconds(config) > 0 ? buildRepositoryUpdateEntries(stageSteps, stageMountPaths) : []),
    ...buildMountEntries({ isInStage: false }),
    ...buildSetupCommandEntries({ isInStage: false }),
    ...(postCreateCommand
      ? [buildCommandEntry(postCreateCommand, "post-create", "post_create_command", lookups.getCredential)]
      : []),
  ];
  return { imageSettings: dockerfile.settings, stageSteps, sessionSteps };
}

/**
 * Returns the values to mask: `credentials` has vault values and repository tokens, and `secrets` adds variable values.
 */
function collectSecrets(
  envs: ResolvedSpec["env"][],
  entries: PlanEntry[],
  vaultValues: string[],
): Pick<ResolvedSpec, "secrets" | "credentials"> {
  const stepEnvs = entries.map(({ input }) => ("env" in input ? input.env : {}));
  const envValues = [...envs, ...stepEnvs]
    .flatMap((env) => Object.values(env))
    .filter((value) => value.length >= MIN_MASKED_ENV_VALUE_LENGTH);
  const tokens = entries.flatMap(({ input }) => ("token" in input && input.token ? [input.token] : []));
  const credentials = [...new Set([...vaultValues, ...tokens])];
  const secrets = [...new Set([...envValues, ...credentials])];
  assertSecretsWithinLimit(secrets, "config.env");
  return { secrets, credentials };
}
