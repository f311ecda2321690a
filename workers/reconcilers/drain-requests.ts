import type { HostContext } from "../../activities/host-context.ts";
import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import { createDockerClient } from "../../sandbox/providers/docker/docker-api.ts";
import { EngineDrainRequest } from "../../sandbox/providers/docker/drain-request.ts";
import { DockerProvider } from "../../sandbox/providers/docker/provider.ts";
import { findHost } from "../../store/hosts/hosts.ts";
import { changeHostState } from "../../store/hosts/state-changes.ts";

/** Drains a Docker host whose engine has requested it before a shutdown, and restores the host's state afterwards. */
export function startDrainRequestReconciler({ id, store, provider, log }: HostContext, tasks: PeriodicTasks): void {
  if (!(provider instanceof DockerProvider)) return;
  const drainRequest = new EngineDrainRequest(createDockerClient());
  let appliedDeadline: number | undefined;

  tasks.scheduleTask(2000, "check for a drain request", async () => {
    const { deadline, previousState } = await drainRequest.read();
    if (deadline === undefined) {
      if (!previousState) return;
      await changeHostState(store, id, previousState);
      await drainRequest.clear();
      log.info({ host: id, state: previousState }, "the drain request has ended; restored the host's previous state");
      return;
    }
    const host = await findHost(store.db, id);
    if (!host) return;
    if (!previousState) await drainRequest.acknowledge(host.state);
    if (host.state !== "draining" || deadline !== appliedDeadline) {
      await changeHostState(store, id, "draining", deadline);
      appliedDeadline = deadline;
      log.info({ host: id, deadline: new Date(deadline) }, "draining the host at its engine's request");
    } else if (host.sandboxes === 0) await drainRequest.markDrained();
  });
}
