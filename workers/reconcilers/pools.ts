import type { HostCapability } from "../../core/config/capabilities.ts";
import { chooseHost } from "../../core/session/placement.ts";
import { forEachSettled, type PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import type { SessionWorkflowClient } from "../../platform/temporal/session-workflow-client.ts";
import {
  createPooledSession,
  formatPoolSlotKey,
  hasRecentSessionActivity,
  listPooledSessions,
  listPools,
  type PooledSession,
} from "../../store/cache/pools.ts";
import { listCapableHosts } from "../../store/hosts/hosts.ts";
import { endSession } from "../../store/sessions/lifetime.ts";
import { deliverOutboxEntry } from "../../store/sessions/workflow-outbox.ts";
import type { Store } from "../../store/store.ts";

/**
 * A refill is deferred while a caller's session needs the CPU: while it is setting up and younger than `created`, and
 * for `ready` after it becomes ready, when its first command runs.
 */
const REFILL_DEFERRAL_MS = { created: 1500, ready: 150 };
/** Limits the deferral, so that a steady stream of sessions cannot keep a pool empty. */
const MAX_REFILL_DEFERRAL_MS = 3000;

/** Returns the ID of the capable host with the most free capacity. Pooled sandboxes count as used capacity. */
async function choosePoolHost(
  store: Store,
  capability: HostCapability,
  pooledSessions: PooledSession[],
): Promise<string | undefined> {
  const hosts = (await listCapableHosts(store.db, capability)).map((host) => ({
    ...host,
    sandboxes: host.sandboxes + pooledSessions.filter(({ host_id }) => host_id === host.id).length,
  }));
  const choice = chooseHost(hosts, 0);
  return "hostId" in choice ? choice.hostId : undefined;
}

/**
 * Ends the pooled sessions that belong to no pool, and adds at most one to each pool that has a free slot.
 * `underfilledSince` maps an environment's ID to the time since which its pool has had a free slot; it is updated here.
 */
async function reconcilePools(
  store: Store,
  workflows: SessionWorkflowClient,
  underfilledSince: Map<string, number>,
): Promise<void> {
  const pooledSessions = await listPooledSessions(store);
  const refills = [];
  const surplusSessions = new Set(pooledSessions);
  const previousUnderfilledSince = new Map(underfilledSince);
  underfilledSince.clear();
  for (const { environment_id, key, size } of await listPools(store)) {
    const slotKeys = Array.from({ length: size }, (_, slotIndex) => formatPoolSlotKey(environment_id, slotIndex));
    // The `claim` column holds a session's slot key. It is null if the session has failed and released its slot.
    const members = pooledSessions.filter(
      ({ pool_key, claim }) => pool_key === key && (claim === null || slotKeys.includes(claim)),
    );
    for (const member of members) surplusSessions.delete(member);
    const usedSlotKeys = new Set(members.map(({ claim }) => claim));
    const slotIndex = slotKeys.findIndex((slotKey) => !usedSlotKeys.has(slotKey));
    if (slotIndex < 0 || key === null) continue;
    const since = previousUnderfilledSince.get(environment_id) ?? Date.now();
    underfilledSince.set(environment_id, since);
    if (members.every(({ phase }) => phase === "ready")) refills.push({ environment_id, slotIndex, since });
  }
  for (const { id } of surplusSessions) await endSession(store, id, "done");
  const shouldDefer = refills.length > 0 && (await hasRecentSessionActivity(store, REFILL_DEFERRAL_MS));
  const dueRefills = refills.filter(({ since }) => !shouldDefer || Date.now() - since > MAX_REFILL_DEFERRAL_MS);
  await forEachSettled(dueRefills, async ({ environment_id, slotIndex }) => {
    const session = await createPooledSession(store, environment_id, slotIndex, (capability) =>
      choosePoolHost(store, capability, pooledSessions),
    );
    if (session) await deliverOutboxEntry(store, workflows, session);
  });
}

/**
 * Keeps each pool at its configured size. Every worker runs this; unique slot keys prevent them from overfilling a
 * pool.
 */
export function startPoolReconciler(store: Store, workflows: SessionWorkflowClient, tasks: PeriodicTasks): void {
  const underfilledSince = new Map<string, number>();
  tasks.scheduleTask(250, "reconcile pools", () => reconcilePools(store, workflows, underfilledSince));
}
