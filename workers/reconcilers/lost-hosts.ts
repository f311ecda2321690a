import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import { type HostRecord, listHosts } from "../../store/hosts/hosts.ts";
import { listLiveSandboxes } from "../../store/sandboxes/sandboxes.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { handleHostLoss } from "../../store/sessions/recovery.ts";
import { ignoreSupersededError } from "../../store/sessions/transaction.ts";
import type { Store } from "../../store/store.ts";

/** Handles the loss of each live sandbox on the hosts that have sent no heartbeat after `heartbeatCutoff`. */
async function handleLostHosts(store: Store, hosts: HostRecord[], heartbeatCutoff: number): Promise<void> {
  for (const host of hosts) {
    if (host.last_seen_at > heartbeatCutoff) continue;
    for (const sandbox of await listLiveSandboxes(store, host.id)) {
      const isLossHandled = sandbox.loss && (await findSession(store, sandbox.session_id))?.phase !== "initializing";
      if (!isLossHandled) await handleHostLoss(store, sandbox).catch(ignoreSupersededError);
    }
  }
}

/**
 * Detects hosts that have sent no heartbeat for `hostLostMs`.
 *
 * Marks a host as lost only if this worker has been running, with database access, for all of `hostLostMs`. After an
 * outage of the database or of all workers, every host's heartbeat is stale.
 */
export function startLostHostReconciler(store: Store, hostLostMs: number, tasks: PeriodicTasks): void {
  let observingSince = Date.now();
  let lastPassAt = Date.now();
  tasks.scheduleTask(1000, "detect lost hosts", async () => {
    const hosts = await listHosts(store.db);
    if (Date.now() - lastPassAt > hostLostMs / 2) observingSince = Date.now();
    const heartbeatCutoff = Date.now() - hostLostMs;
    if (observingSince < heartbeatCutoff) await handleLostHosts(store, hosts, heartbeatCutoff);
    lastPassAt = Date.now();
  });
}
