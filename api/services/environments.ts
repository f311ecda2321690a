/** The operations on environments that both dialects share. The OpenAI dialect calls an environment a template. */
import { getOwnership } from "../../core/auth/access-control.ts";
import { assertSameProvider } from "../../core/config/patch.ts";
import { ApiError } from "../../core/errors.ts";
import type { CreateEnvironmentRequest } from "../../core/schemas/requests.ts";
import { retryOnConflict } from "../../store/database/optimistic-update.ts";
import {
  createEnvironment,
  deleteEnvironment,
  type EnvironmentChanges,
  type EnvironmentRecord,
  findEnvironment,
  updateEnvironmentIfUnchanged,
} from "../../store/resources/environments.ts";
import { assertCanModify, requireFound } from "../http/assertions.ts";
import type { RouteContext } from "../http/route.ts";
import { syncPool } from "./pools.ts";
import { resolveEnvironmentConfig } from "./spec-resolution.ts";

/** Returns the tenant's environment that the path names, or throws 404. */
export const requireEnvironment = async ({ store, caller, id }: RouteContext) =>
  requireFound(await findEnvironment(store, caller.tenant, id), "environment", id);

async function requireModifiableEnvironment(context: RouteContext): Promise<EnvironmentRecord> {
  const environment = await requireEnvironment(context);
  assertCanModify(context.caller, environment);
  return environment;
}

/** Validates the config, stores the environment, and creates its pool if it has one. */
export async function createTenantEnvironment(
  context: RouteContext,
  request: CreateEnvironmentRequest,
): Promise<EnvironmentRecord> {
  await resolveEnvironmentConfig(context, request.config ?? {});
  const environment = await createEnvironment(context.store, getOwnership(context.caller), request);
  await syncPool(context, environment.id);
  return environment;
}

/** Validates and applies the result of `computeChanges`, which is called again after a concurrent update. */
export async function updateTenantEnvironment(
  context: RouteContext,
  computeChanges: (stored: EnvironmentRecord) => EnvironmentChanges,
): Promise<EnvironmentRecord> {
  const updated = await retryOnConflict(async () => {
    const stored = await requireModifiableEnvironment(context);
    if (stored.archived_at)
      throw new ApiError("environment_archived", `${stored.id} is archived and cannot be modified.`);
    const changes = computeChanges(stored);
    if (changes.config) {
      assertSameProvider(stored.config, changes.config);
      await resolveEnvironmentConfig(context, changes.config);
    }
    return updateEnvironmentIfUnchanged(context.store, stored, changes);
  });
  await syncPool(context, updated.id);
  return updated;
}

/** Archives the environment and deletes its pool. An archived environment is returned unchanged. */
export async function archiveTenantEnvironment(context: RouteContext): Promise<EnvironmentRecord> {
  const archived = await retryOnConflict(async () => {
    const stored = await requireModifiableEnvironment(context);
    return stored.archived_at
      ? stored
      : updateEnvironmentIfUnchanged(context.store, stored, { archived_at: Date.now() });
  });
  await syncPool(context, archived.id);
  return archived;
}

/** Deletes the environment and its pool. Existing sessions are not affected. */
export async function deleteTenantEnvironment(context: RouteContext): Promise<void> {
  const { id } = await requireModifiableEnvironment(context);
  await deleteEnvironment(context.store, id);
  await syncPool(context, id);
}
