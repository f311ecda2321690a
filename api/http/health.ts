import type { FastifyInstance } from "fastify";
import { ApiError } from "../../core/errors.ts";
import { lifecycle } from "../../platform/async/shutdown.ts";
import { listHosts } from "../../store/hosts/hosts.ts";
import type { Store } from "../../store/store.ts";

const LIVENESS_PATH = "/healthz";
const READINESS_PATH = "/readyz";

export const isHealthRoute = (routePath: string) => routePath === LIVENESS_PATH || routePath === READINESS_PATH;

/**
 * Throws if the store is unavailable. Readiness depends on nothing else: with Temporal and every worker down, reads
 * still succeed and new sessions are queued.
 */
export async function assertStoreAvailable(store: Store): Promise<void> {
  await listHosts(store.db);
}

export function registerHealthRoutes(app: FastifyInstance, store: Store): void {
  app.get(LIVENESS_PATH, async () => ({ status: "ok" }));
  app.get(READINESS_PATH, async () => {
    if (lifecycle.isStopping) throw new ApiError("unavailable", "This process is stopping.");
    await assertStoreAvailable(store);
    return { status: "ok" };
  });
}
