import type { HostContext } from "../../activities/host-context.ts";
import { collectNetworkDenials } from "../../activities/lifecycle/network-denials.ts";
import { enforceHostNetworkPolicies } from "../../activities/lifecycle/network-policy.ts";
import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";

/** Keeps the host's gateway running with the stored network policies, and records the connections that it denies. */
export function startGatewayReconciler(host: HostContext, tasks: PeriodicTasks): void {
  tasks.scheduleTask(1000, "send network policies to the gateway", () => enforceHostNetworkPolicies(host));
  tasks.scheduleTask(500, "collect network denials", () => collectNetworkDenials(host));
}
