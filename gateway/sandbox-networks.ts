import pLimit, { type LimitFunction } from "p-limit";
import { HostAllowList } from "../core/network/host-rules.ts";
import { type PolicyUpdate, SANDBOX_NETWORK } from "../core/protocols/gateway.ts";
import type { FilterProcess } from "./filter-process.ts";
import type { Firewall } from "./firewall.ts";
import { INTERFACE_PREFIX } from "./ruleset.ts";
import { abortStaleConnections, createVethPair, deleteVethPair, isSandboxRunning, type VethPair } from "./veth.ts";

/** A host number is the low 16 bits of a sandbox's address. Numbers below 256 are reserved for the gateway. */
const FIRST_HOST_NUMBER = 256;
const HOST_NUMBER_COUNT = 65_000;

interface SandboxNetwork {
  /** The update with the highest generation, whether or not it has been applied. */
  latestUpdate: PolicyUpdate;
  /** Undefined while the sandbox has no network. */
  veth?: (VethPair & { pid: number; policyType: string }) | undefined;
  runExclusive: LimitFunction;
}

/**
 * Applies each sandbox's network policy. A sandbox with the policy `none` has no interface, and a change of policy type
 * replaces the interface.
 */
export class SandboxNetworks {
  readonly #filter: FilterProcess;
  readonly #firewall: Firewall;
  readonly #byContainerId = new Map<string, SandboxNetwork>();
  #allocationCount = 0;

  constructor(filter: FilterProcess, firewall: Firewall) {
    this.#filter = filter;
    this.#firewall = firewall;
  }

  /** Resolves when `update`, or a later generation, is in effect. Updates for one sandbox are serialized. */
  applyPolicy(update: PolicyUpdate): Promise<void> {
    const network = this.#byContainerId.get(update.container) ?? { latestUpdate: update, runExclusive: pLimit(1) };
    this.#byContainerId.set(update.container, network);
    if (update.generation >= network.latestUpdate.generation) network.latestUpdate = update;
    return network.runExclusive(() => this.#applyLatestUpdate(network));
  }

  /** Deletes the state of stopped sandboxes. A late update for one is harmless, because its process no longer exists. */
  async removeStoppedSandboxes(): Promise<void> {
    for (const [containerId, { latestUpdate, veth }] of this.#byContainerId) {
      if (isSandboxRunning(latestUpdate)) continue;
      this.#byContainerId.delete(containerId);
      if (veth) await this.#filter.call("removeSandbox", veth.sandboxAddress);
    }
    await this.#updateFilteredPorts();
  }

  async #applyLatestUpdate(network: SandboxNetwork): Promise<void> {
    const update = network.latestUpdate;
    const { policy, pid, sandboxId } = update;
    if (network.veth && (network.veth.policyType !== policy.type || network.veth.pid !== pid)) {
      await deleteVethPair(network.veth);
      // Connection attempts are recorded by source address, so flush them while the filter still knows this one.
      await this.#firewall.flushConnectionAttempts();
      await this.#filter.call("removeSandbox", network.veth.sandboxAddress);
      network.veth = undefined;
    }
    if (!network.veth && update.generation > 1) await abortStaleConnections(update);
    if (policy.type === "none") return;

    const veth = network.veth ?? { ...this.#allocateVeth(INTERFACE_PREFIX[policy.type]), pid, policyType: policy.type };
    const allowedHosts = policy.type === "limited" ? policy.hosts : null;
    await this.#filter.call("setSandboxPolicy", { address: veth.sandboxAddress, sandboxId, allowedHosts });
    if (allowedHosts) await this.#updateFilteredPorts();
    if (!network.veth) await createVethPair(veth, update);
    network.veth = veth;
  }

  #updateFilteredPorts(): Promise<void> {
    const allowedHosts = this.#byContainerId
      .values()
      .flatMap(({ latestUpdate: { policy } }) => (policy.type === "limited" ? policy.hosts : []));
    return this.#firewall.setFilteredPorts(new HostAllowList([...new Set(allowedHosts)]).ports);
  }

  /** Allocates round-robin, so that an address is not reused while conntrack has entries for its previous owner. */
  #allocateVeth(interfacePrefix: string): VethPair {
    const usedAddresses = new Set(this.#byContainerId.values().map(({ veth }) => veth?.sandboxAddress));
    for (;;) {
      const hostNumber = FIRST_HOST_NUMBER + (this.#allocationCount++ % HOST_NUMBER_COUNT);
      const sandboxAddress = `${SANDBOX_NETWORK}.${hostNumber >> 8}.${hostNumber & 255}`;
      if (!usedAddresses.has(sandboxAddress)) return { interfaceName: interfacePrefix + hostNumber, sandboxAddress };
    }
  }
}
