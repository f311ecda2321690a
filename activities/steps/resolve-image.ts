import type { RegistryCredentials } from "../../core/config/credentials.ts";
import { SessionFailureError } from "../../core/errors.ts";
import type { ImageInfo } from "../../core/exec/context.ts";
import {
  deleteImagePull,
  listImagePulls,
  PENDING_PULL_DIGEST,
  recordImagePull,
} from "../../store/cache/image-pulls.ts";
import { buildImageColumns } from "../../store/sandboxes/sandboxes.ts";
import { lookUpCacheAndPool } from "../cache/lookup.ts";
import type { ActiveStep, StepHandler } from "../execution/active-step.ts";

/**
 * Returns true if the image was pulled with other tenants' credentials only, so this tenant must not use the local
 * copy.
 */
async function isRestrictedToOtherTenants({ host, session }: ActiveStep, { digest }: ImageInfo): Promise<boolean> {
  const authorizedTenants: string[] = [];
  for (const pull of await listImagePulls(host.store, host.id, digest)) {
    if (pull.digest === digest || (await host.provider.findImage(pull.name))?.digest === digest)
      authorizedTenants.push(pull.tenant);
  }
  return authorizedTenants.length > 0 && !authorizedTenants.includes(session.tenant);
}

/**
 * Pulls the image, so that the registry authorizes the tenant. The first pull with credentials is recorded before it
 * starts, so that its image is never available to other tenants.
 */
async function pullImageForTenant(
  step: ActiveStep,
  credentials: RegistryCredentials | null,
  isPresent: boolean,
): Promise<ImageInfo> {
  const { store, provider, id: host_id } = step.host;
  const pendingPull = { host_id, tenant: step.session.tenant, name: step.spec.image, digest: PENDING_PULL_DIGEST };
  const isFirstPrivatePull = credentials !== null && !isPresent;
  if (isFirstPrivatePull) await recordImagePull(store, pendingPull);
  try {
    const image = await provider.pullImage(step.spec.image, credentials, step.signal);
    if (credentials || isPresent) await recordImagePull(store, { ...pendingPull, digest: image.digest });
    await deleteImagePull(store, pendingPull);
    return image;
  } catch (error) {
    if (error instanceof SessionFailureError && !(await provider.findImage(step.spec.image)))
      await deleteImagePull(store, pendingPull);
    throw error;
  }
}

/**
 * Resolves the image to a digest, pulling it if necessary, and looks up the cache and the pool by that digest.
 * The first recorded digest stays in use even if the tag later points to another image.
 */
export const resolveImage: StepHandler<"resolveImage"> = async (step, { login: credentials }) => {
  const { store, provider } = step.host;
  const localImage = await provider.findImage(step.spec.image);
  const image =
    localImage && !(await isRestrictedToOtherTenants(step, localImage))
      ? localImage
      : await pullImageForTenant(step, credentials, Boolean(localImage));
  const applyLookupResult = await lookUpCacheAndPool(step, image);
  step.onSuccess = async (transaction) => {
    await transaction.updateSandbox(buildImageColumns(store, step.session, step.sandbox, image));
    await applyLookupResult(transaction);
  };
  return undefined;
};
