/** Keeps each pool's stored definition in sync with its environment. Workers create the pooled sandboxes. */

import { ROOT_CALLER } from "../../core/auth/access-control.ts";
import { ApiError } from "../../core/errors.ts";
import { planPooledSandbox } from "../../core/plan/derived-plans.ts";
import type { Pool } from "../../core/schemas/responses/builds.ts";
import { sessionErrorFormat } from "../../core/stored/session.ts";
import { forEachSettled, type PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import { deletePool, findPool, listPooledEnvironments, listPooledSessions, setPool } from "../../store/cache/pools.ts";
import { findEnvironment } from "../../store/resources/environments.ts";
import type { ApiServices, RouteContext } from "../http/route.ts";
import { resolveEnvironmentConfig } from "./spec-resolution.ts";

const POOL_SYNC_INTERVAL_MS = 5000;

/** Creates, updates or deletes the environment's pool. A config that no longer resolves is stored as the pool's error. */
async function reconcilePool({ store, settings }: ApiServices, tenant: string, environmentId: string): Promise<void> {
  const environment = await findEnvironment(store, tenant, environmentId);
  const size = environment?.config.pool?.size;
  if (!environment || environment.archived_at || !size) return deletePool(store, environmentId);
  const pool = { environment_id: environmentId, tenant, created_by: environment.created_by, size };
  // Admin rights are safe here: the environment's author had access to everything that it references.
  const caller = { ...ROOT_CALLER, tenant };
  try {
    const resolved = await resolveEnvironmentConfig({ store, settings, caller }, environment.config, environmentId);
    const plan = planPooledSandbox(resolved);
    // The `fault` column stores the error message.
    await setPool(store, { ...pool, key: resolved.spec.poolKey, fault: null }, plan, environment.updated_at);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    await setPool(store, { ...pool, key: null, fault: error.message }, null, environment.updated_at);
  }
}

/** Updates the pool of one of the caller's environments. Call it after every create, update, archive and delete. */
export const syncPool = (context: RouteContext, environmentId: string) =>
  reconcilePool(context, context.caller.tenant, environmentId);

/**
 * Updates all pools periodically. A pool can become stale while its environment is unchanged, for example when a
 * credential is rotated or a file is deleted.
 */
export function schedulePoolSync(services: ApiServices, periodicTasks: PeriodicTasks): void {
  periodicTasks.scheduleTask(POOL_SYNC_INTERVAL_MS, "sync pool definitions", async () => {
    await forEachSettled(await listPooledEnvironments(services.store), ({ tenant, environment_id }) =>
      reconcilePool(services, tenant, environment_id),
    );
  });
}

/** Returns the status of an environment's pool. An environment without a pool has size 0. */
export async function getPoolResponse({ store }: RouteContext, environmentId: string): Promise<Pool> {
  const pool = await findPool(store, environmentId);
  const pooledSessions = (await listPooledSessions(store)).filter(({ pool_key }) => pool_key === pool?.key);
  const lastError = pooledSessions.findLast(({ error }) => error)?.error;
  return {
    type: "pool",
    environment_id: environmentId,
    size: pool?.size ?? 0,
    ready: pooledSessions.filter(({ phase }) => phase === "ready").length,
    error: pool?.fault ?? (lastError ? sessionErrorFormat.parse(lastError).message : null),
  };
}
