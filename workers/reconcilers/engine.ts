import type { HostContext } from "../../activities/host-context.ts";
import { removeSandbox } from "../../activities/lifecycle/remove-sandbox.ts";
import { SandboxLostError } from "../../core/errors.ts";
import { forEachSettled, type PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import { detectSandboxLoss } from "../../sandbox/provider.ts";
import { findSandbox, listLiveSandboxes, type SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { recordSandboxLoss } from "../../store/sessions/failures.ts";
import { ignoreSupersededError } from "../../store/sessions/transaction.ts";

const FULL_RECONCILE_INTERVAL_MS = 10_000;

/**
 * Records the loss of a sandbox whose container has stopped, restarted or been removed. `sandbox` is read before the
 * engine is queried, so the engine's state is never the older of the two.
 */
async function checkForSandboxLoss(host: HostContext, sandbox: SandboxRow): Promise<void> {
  if (sandbox.started_at === null) return;
  const loss = detectSandboxLoss(await host.provider.inspect(sandbox.id), sandbox.started_at);
  if (loss && loss !== sandbox.loss)
    await recordSandboxLoss(host.store, sandbox, new SandboxLostError(loss)).catch(ignoreSupersededError);
}

/** Checks a sandbox for loss at each of its engine events, until the event stream ends or `signal` aborts. */
async function watchEngineEvents(host: HostContext, signal: AbortSignal): Promise<void> {
  const subscription = new AbortController();
  try {
    const changedSandboxIds = await host.provider.watch(AbortSignal.any([signal, subscription.signal]));
    // Events from before the subscription are missed, but the containers' start times reveal those losses.
    await forEachSettled(await listLiveSandboxes(host.store, host.id), (sandbox) => checkForSandboxLoss(host, sandbox));
    for await (const sandboxId of changedSandboxIds) {
      const sandbox = await findSandbox(host.store, sandboxId);
      if (sandbox && !sandbox.ended) await checkForSandboxLoss(host, sandbox);
    }
  } finally {
    subscription.abort();
  }
}

/**
 * Compares all containers with the store. A sandbox's row is written before its container is created, and containers
 * are listed before rows are read, so a container without a live row is never one that is being created.
 */
async function reconcileContainers(host: HostContext): Promise<void> {
  const containers = await host.provider.list();
  const liveSandboxes = await listLiveSandboxes(host.store, host.id);
  const liveSandboxIds = new Set(liveSandboxes.map(({ id }) => id));
  const runningContainerIds = new Set(
    containers.filter(({ running }) => running).map(({ containerId }) => containerId),
  );
  for (const id of host.shells.listSandboxIds()) {
    if (!liveSandboxIds.has(id) && (await findSandbox(host.store, id))?.ended) host.shells.close(id);
  }
  const possiblyLostSandboxes = liveSandboxes.filter(
    ({ container_id, loss }) => loss || !runningContainerIds.has(container_id ?? ""),
  );
  await forEachSettled(possiblyLostSandboxes, (sandbox) => checkForSandboxLoss(host, sandbox));
  await forEachSettled(containers, async ({ sandboxId, containerId }) => {
    if (liveSandboxIds.has(sandboxId)) return;
    const sandbox = await findSandbox(host.store, sandboxId);
    if (sandbox?.ended) await removeSandbox(host, sandbox);
    // A live row on another host may belong to this engine under an earlier host ID, so its container is kept.
    if (!sandbox || sandbox.ended) await host.provider.removeOrphanedContainer(containerId);
  });
  await host.provider.removeOrphanedVolumes(async (id) => (await findSandbox(host.store, id))?.ended === 0);
}

/** Keeps one engine consistent with the store: records lost sandboxes, and removes ended and orphaned ones. */
export function startEngineReconciler(host: HostContext, tasks: PeriodicTasks): void {
  tasks.scheduleTask(500, "watch engine events", (signal) => watchEngineEvents(host, signal));

  let previousSandboxIds = new Set<string>();
  let nextFullReconcileAt = 0;
  tasks.scheduleTask(1000, "reconcile containers", async () => {
    const liveSandboxIds = new Set((await listLiveSandboxes(host.store, host.id)).map(({ id }) => id));
    const hasSandboxEnded = !previousSandboxIds.isSubsetOf(liveSandboxIds);
    if (hasSandboxEnded || Date.now() >= nextFullReconcileAt) {
      await reconcileContainers(host);
      nextFullReconcileAt = Date.now() + FULL_RECONCILE_INTERVAL_MS;
    }
    previousSandboxIds = liveSandboxIds;
  });
}
