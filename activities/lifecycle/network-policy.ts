import type { PolicyUpdate } from "../../core/protocols/gateway.ts";
import { hostListFormat, networkingFormat } from "../../core/stored/network.ts";
import { findSandbox, listLiveSandboxes, type SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { findSandboxTarget, type HostContext } from "../host-context.ts";

/** Builds the gateway's policy update for `sandbox`. The list is empty if the sandbox has no container. */
function buildPolicyUpdates(sandbox: SandboxRow | undefined, packageHosts: string[]): PolicyUpdate[] {
  const target = sandbox && findSandboxTarget(sandbox);
  if (!sandbox || !target) return [];
  const policy = sandbox.ended ? ({ type: "none" } as const) : networkingFormat.parse(sandbox.network);
  const generation = sandbox.network_generation + sandbox.ended;
  const update = { sandboxId: sandbox.id, container: target.containerId, pid: target.pid, generation };
  if (policy.type !== "limited") return [{ ...update, policy }];
  const registryHosts = policy.allow_package_managers
    ? [...(sandbox.registries ? hostListFormat.parse(sandbox.registries) : []), ...packageHosts]
    : [];
  return [{ ...update, policy: { type: "limited", hosts: [...policy.allowed_hosts, ...registryHosts] } }];
}

/** Applies the stored network policy of one sandbox. A delayed call is harmless: it only repeats an old generation. */
export function enforceSandboxNetworkPolicy(
  { store, provider, settings }: HostContext,
  sandboxId: string,
): Promise<void> {
  return provider.applyNetworkPolicies(async () =>
    buildPolicyUpdates(await findSandbox(store, sandboxId), settings.BERTH_PACKAGE_HOSTS),
  );
}

/** Applies the stored network policies of all live sandboxes on the host, which restores a restarted gateway. */
export function enforceHostNetworkPolicies({ id, store, provider, settings }: HostContext): Promise<void> {
  return provider.applyNetworkPolicies(async () => {
    const sandboxes = await listLiveSandboxes(store, id);
    return sandboxes.flatMap((sandbox) => buildPolicyUpdates(sandbox, settings.BERTH_PACKAGE_HOSTS));
  });
}
