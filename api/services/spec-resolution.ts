/** Loads the stored objects that a request references, and resolves the request to a session's spec and plan. */
import { listAllowedHostDirectories } from "../../core/auth/access-control.ts";
import type { HostCapability } from "../../core/config/capabilities.ts";
import {
  type CredentialResolver,
  createCredentialResolver,
  IMAGE_CREDENTIAL_FIELD,
  listCredentialIds,
} from "../../core/config/credentials.ts";
import { ApiError, createValidationError } from "../../core/errors.ts";
import { FILE_HEAD_BYTES, inspectFileHead, isCrlfScript } from "../../core/exec/crlf-scripts.ts";
import type { PlanLookups } from "../../core/plan/lookups.ts";
import { assertHostPathsAllowed, buildResourceView, getMountPath } from "../../core/plan/resources.ts";
import { planSession } from "../../core/plan/session-plan.ts";
import type { Config } from "../../core/schemas/config.ts";
import type { CreateSessionRequest } from "../../core/schemas/requests.ts";
import type { Resource } from "../../core/schemas/resources.ts";
import { computeKeyedHash } from "../../platform/crypto.ts";
import { listCapableHosts } from "../../store/hosts/hosts.ts";
import { findArtifact } from "../../store/resources/artifacts.ts";
import { findEnvironment } from "../../store/resources/environments.ts";
import { findFiles, getBlobKey } from "../../store/resources/files.ts";
import { decryptCredentials } from "../../store/resources/vaults.ts";
import type { ResolvedSession } from "../../store/sessions/create.ts";
import type { RouteContext } from "../http/route.ts";

type ResolutionContext = Pick<RouteContext, "store" | "settings" | "caller">;

/** Returns the size, digest and line-ending info of each uploaded file in `resources`, by file ID. */
async function loadFileInfo({ store, caller }: ResolutionContext, resources: Resource[]) {
  const fileIds = resources.flatMap((resource) => (resource.type === "file" && resource.file_id) || []);
  const files = fileIds.length > 0 ? await findFiles(store, caller.tenant, fileIds) : [];
  return new Map(files.map((file) => [file.id, { size: file.size_bytes, ...getBlobKey(store, file) }]));
}

/**
 * Returns a resolver for the credentials that the request and its environment reference. A session gets only
 * credentials that its caller can access, even if the environment names them. The one exception never enters the
 * sandbox: the environment's registry credential, when it is used to pull the environment's image.
 */
async function loadCredentials(
  { store, caller }: ResolutionContext,
  request: CreateSessionRequest,
  environmentConfig: Config | null,
): Promise<CredentialResolver> {
  const getCallerCredential = createCredentialResolver(
    await decryptCredentials(store, caller, listCredentialIds([request, environmentConfig])),
  );
  const imageCredentialId = environmentConfig?.image_credential_id;
  const { image, image_credential_id: requestImageCredentialId } = request.config ?? {};
  if (!imageCredentialId || requestImageCredentialId || (image && image !== environmentConfig.image))
    return getCallerCredential;
  const getImageCredential = createCredentialResolver(
    await decryptCredentials(store, { ...caller, role: "admin" }, [imageCredentialId]),
  );
  return (id, field) => (field === IMAGE_CREDENTIAL_FIELD ? getImageCredential : getCallerCredential)(id, field);
}

/** Returns a lookup from each artifact ID in `resources` to the ID of the file that stores its archive. */
async function loadArtifactFileIds(
  { store, caller }: ResolutionContext,
  resources: Resource[],
): Promise<PlanLookups["getArtifactFileId"]> {
  const fileIdByArtifactId = new Map<string, string | undefined>();
  for (const resource of resources) {
    if (resource.type !== "artifact") continue;
    const artifact = await findArtifact(store, caller.tenant, resource.artifact_id);
    fileIdByArtifactId.set(resource.artifact_id, artifact?.file_id);
  }
  return (artifactId, field) => {
    const fileId = fileIdByArtifactId.get(artifactId);
    if (!fileId) throw createValidationError(field, `there is no artifact ${artifactId}`);
    return fileId;
  };
}

/** Throws unless a registered host has `capability`. Plain `docker` always passes: its session is queued for a host. */
async function assertCapabilityAvailable({ store }: ResolutionContext, capability: HostCapability): Promise<void> {
  if (capability === "docker" || (await listCapableHosts(store.db, capability)).length > 0) return;
  if (capability === "docker+disk")
    throw createValidationError(
      "config.limits.disk",
      "cannot be enforced: it requires an engine on btrfs, or on XFS with project quotas",
    );
  if (capability.startsWith("local"))
    throw createValidationError(
      "config.type",
      "local is disabled until the operator enables it for this tenant with BERTH_LOCAL_TENANT",
    );
  throw createValidationError(
    "config.host",
    "is not an ssh host that the operator has assigned to this tenant in BERTH_SSH_HOSTS, or no worker has connected to it yet",
  );
}

async function buildResolvedSession(
  context: ResolutionContext,
  request: CreateSessionRequest,
  environmentConfig: Config | null,
): Promise<ResolvedSession> {
  const { store, settings, caller } = context;
  const referencedResources = [request.resources, request.config?.resources, environmentConfig?.resources].flatMap(
    (list) => list ?? [],
  );
  const fileInfoById = await loadFileInfo(context, referencedResources);
  const { spec, plan, resources } = planSession(request, environmentConfig, settings.BERTH_DEFAULT_IMAGE, {
    tenant: caller.tenant,
    getCredential: await loadCredentials(context, request, environmentConfig),
    getArtifactFileId: await loadArtifactFileIds(context, referencedResources),
    getFileInfo(fileId, field) {
      const fileInfo = fileInfoById.get(fileId);
      if (!fileInfo) throw createValidationError(field, `there is no file ${fileId}`);
      return { size: fileInfo.size, digest: fileInfo.sha256 };
    },
    computeHash: (value) => computeKeyedHash(store.hashKey, value),
    maxLimits: settings.BERTH_MAX_LIMITS,
  });
  assertHostPathsAllowed(resources, listAllowedHostDirectories(caller.tenant, settings.BERTH_ALLOWED_HOST_DIRS));
  await assertCapabilityAvailable(context, spec.need);

  const crlfScripts = resources.flatMap(({ resource }) => {
    if (resource.type !== "file") return [];
    const headInfo =
      fileInfoById.get(resource.file_id ?? "") ??
      inspectFileHead(atob((resource.data ?? "").slice(0, FILE_HEAD_BYTES)));
    const mountPath = getMountPath(resource);
    return isCrlfScript(mountPath, headInfo) ? [mountPath] : [];
  });
  return {
    spec: { ...spec, crlfScripts },
    plan,
    resources: resources.map(({ resource }) => buildResourceView(resource)),
  };
}

/**
 * Resolves a create request to a self-contained spec and plan, which later changes to the environment, files and
 * credentials do not affect. `transformConfig` is applied to the environment's config first.
 */
export async function resolveSessionRequest(
  context: ResolutionContext,
  request: CreateSessionRequest,
  transformConfig = (config: Config) => config,
): Promise<ResolvedSession> {
  const { environment_id: id } = request;
  const environment = id ? await findEnvironment(context.store, context.caller.tenant, id) : null;
  if (environment === undefined) {
    throw new ApiError("environment_not_found", `environment_id: there is no environment ${id}`, "environment_id");
  }
  if (environment?.archived_at)
    throw new ApiError("environment_archived", `environment_id: ${id} is archived`, "environment_id");
  return buildResolvedSession(context, request, environment && transformConfig(environment.config));
}

/** Resolves an environment's `config` as for a session with no overrides. Throws if every session of it would fail. */
export async function resolveEnvironmentConfig(
  context: ResolutionContext,
  config: Config,
  environmentId?: string,
): Promise<ResolvedSession> {
  const { store, caller } = context;
  // All of the environment's sessions use its registry credential, so the caller that sets it must have access to it.
  const { image_credential_id: imageCredentialId } = config;
  if (imageCredentialId) {
    const getCredential = createCredentialResolver(await decryptCredentials(store, caller, [imageCredentialId]));
    getCredential(imageCredentialId, IMAGE_CREDENTIAL_FIELD);
  }
  if (config.pool?.size && caller.maxSessions !== null)
    throw new ApiError("forbidden", "config.pool: a key with max_sessions cannot configure a pool", "config.pool");
  const resolved = await buildResolvedSession(context, { environment_id: environmentId }, config);
  const { directories, stage } = resolved.spec;
  // An idle pooled sandbox must not have a host directory mounted.
  if (config.pool?.size && directories.length > 0)
    throw createValidationError("config.pool", 'cannot be combined with a resource of type "directory"');
  if (config.pool?.size && stage?.ttlSeconds === 0)
    throw createValidationError("config.pool", "requires the cache, which a cache_ttl_seconds of 0 disables");
  return resolved;
}
