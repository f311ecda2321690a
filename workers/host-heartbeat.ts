import type { HostContext } from "../activities/host-context.ts";
import { hostCapabilitiesFormat } from "../core/stored/hosts.ts";
import type { PeriodicTasks } from "../platform/async/periodic-tasks.ts";
import type { HostInfo } from "../sandbox/provider.ts";
import { HEARTBEAT_INTERVAL_MS, recordWorkerHeartbeat, type WorkerEndpoint } from "../store/hosts/hosts.ts";

/**
 * Registers the worker's endpoint for `host`, and schedules its heartbeats. If the host does not respond, it stays
 * offline; the error prevents neither the worker's start-up nor the heartbeats of its other hosts.
 */
export async function startHostHeartbeat(
  host: HostContext,
  { capabilities, ...hostInfo }: HostInfo,
  endpoint: WorkerEndpoint,
  tasks: PeriodicTasks,
): Promise<void> {
  const sendHeartbeat = async () => {
    await host.provider.ping();
    // The `offers` column stores the host's capabilities.
    await recordWorkerHeartbeat(
      host.store,
      { ...hostInfo, offers: hostCapabilitiesFormat.stringify(capabilities) },
      endpoint,
    );
  };
  await sendHeartbeat().catch(() => {});
  tasks.scheduleTask(HEARTBEAT_INTERVAL_MS, `send a heartbeat for host ${hostInfo.name}`, sendHeartbeat);
}
