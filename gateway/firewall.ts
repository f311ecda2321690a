import { getServers, Resolver } from "node:dns/promises";
import { readFileSync } from "node:fs";
import { isIPv4, type Socket } from "node:net";
import pLimit from "p-limit";
import { WEB_PORTS } from "../core/network/host-rules.ts";
import type { GatewayConfig } from "../core/protocols/gateway.ts";
import { ALWAYS_BLOCKED_RANGES, isHostName } from "../platform/network/address-ranges.ts";
import type { ConnectionAttempt } from "./filter/filter.ts";
import type { FilterProcess } from "./filter-process.ts";
import { ATTEMPTS_SET, buildRuleset, NFT_TABLE } from "./ruleset.ts";
import { runNetworkCommand } from "./run-command.ts";

/**
 * Lists the local addresses of the engine, its host and the gateway. The gateway's parent process is in the engine's
 * network namespace. That is also pid 1's namespace, unless the engine is nested.
 */
function listHostAddresses(): string[] {
  const routingTables = [process.ppid, 1, "self"]
    .map((pid) => readFileSync(`/proc/${pid}/net/fib_trie`, "utf8"))
    .join("\n");
  return routingTables.match(/(?<=\|-- )[\d.]+(?=\n(?: +\/\d+ .*\n)*? +\/32 host LOCAL)/g) ?? [];
}

const sortUnique = <Item>(items: Item[]) => [...new Set(items)].sort();

/**
 * Maintains the nftables rules in the gateway's network namespace. The rules depend on the host's addresses and on the
 * addresses of the host names in the configuration; `refresh` picks up changes to both.
 */
export class Firewall {
  readonly #filter: FilterProcess;
  #config: GatewayConfig | undefined;
  /** Each worker reports its own addresses, so the rules deny the union of these lists. */
  readonly #deniedHostsByWorker = new Map<Socket, string[]>();
  /** The last successful lookup of each name, which stays in effect while lookups fail. */
  readonly #addressesByName = new Map<string, string[]>();
  readonly #runExclusive = pLimit(1);
  #filteredPorts = WEB_PORTS;
  #appliedRules = "";
  #lastTrafficCounters = "";

  constructor(filter: FilterProcess) {
    this.#filter = filter;
  }

  get isConfigured(): boolean {
    return this.#appliedRules !== "";
  }

  /** Applies the configuration that `worker` sent, and drops the denied hosts of workers that have disconnected. */
  configure(worker: Socket, config: GatewayConfig): Promise<void> {
    for (const socket of this.#deniedHostsByWorker.keys()) {
      if (socket.destroyed) this.#deniedHostsByWorker.delete(socket);
    }
    this.#deniedHostsByWorker.set(worker, config.deniedHosts);
    this.#config = config;
    return this.refresh();
  }

  /** Redirects limited sandboxes' connections to `ports` and `WEB_PORTS` to the filter. Other ports are rejected. */
  async setFilteredPorts(ports: number[]): Promise<void> {
    this.#filteredPorts = sortUnique([...WEB_PORTS, ...ports]);
    await this.#runExclusive(() => this.#applyRules());
  }

  /** Resolves the configured host names again, and replaces the rules if they changed. */
  async refresh(): Promise<void> {
    await this.#resolveHostNames();
    await this.#runExclusive(() => this.#applyRules());
  }

  /** Sends the filter the connection attempts that the rules have rejected or redirected since the last call. */
  async flushConnectionAttempts(): Promise<void> {
    await this.#filter.call("recordConnectionAttempts", await this.#runExclusive(() => this.#takeConnectionAttempts()));
  }

  async #takeConnectionAttempts(): Promise<ConnectionAttempt[]> {
    // Unchanged interface counters mean no new attempts, which saves running `nft`.
    const trafficCounters = readFileSync("/proc/self/net/dev", "utf8");
    if (trafficCounters === this.#lastTrafficCounters) return [];
    this.#lastTrafficCounters = trafficCounters;
    const listing = await runNetworkCommand(["nft", "-n", `list set ${NFT_TABLE} ${ATTEMPTS_SET}`]);
    const elements = [...listing.matchAll(/([\d.]{7,}) \. ([\d.]{7,}) \. (\d+)/g)];
    if (elements.length > 0) {
      await runNetworkCommand(
        ["nft", "-f", "-"],
        [`delete element ${NFT_TABLE} ${ATTEMPTS_SET} { ${elements.map(([element]) => element).join(", ")} }`],
      );
    }
    return elements.map(([, source = "", destination = "", port]) => ({ source, destination, port: Number(port) }));
  }

  get #resolvers(): string[] {
    const configured = this.#config?.resolvers ?? [];
    return configured.length > 0 ? configured : getServers().filter((server) => isIPv4(server));
  }

  get #deniedHosts(): string[] {
    return [...this.#deniedHostsByWorker.values()].flat();
  }

  async #resolveHostNames(): Promise<void> {
    const resolver = new Resolver({ timeout: 2000, tries: 1 });
    resolver.setServers(this.#resolvers);
    const names = [...(this.#config?.allowedPrivateHosts ?? []), ...this.#deniedHosts].filter(isHostName);
    await Promise.allSettled(names.map(async (name) => this.#addressesByName.set(name, await resolver.resolve4(name))));
  }

  async #applyRules(): Promise<void> {
    if (!this.#config) return;
    const listAddresses = (hosts: string[]) =>
      sortUnique(hosts.flatMap((host) => (isHostName(host) ? (this.#addressesByName.get(host) ?? []) : host)));
    const addressRules = {
      denied: listAddresses([...ALWAYS_BLOCKED_RANGES, ...listHostAddresses(), ...this.#deniedHosts]),
      allowed: listAddresses(this.#config.allowedPrivateHosts),
      resolvers: this.#resolvers,
    };
    const rules = buildRuleset(addressRules, this.#filteredPorts);
    if (rules.join() === this.#appliedRules) return;
    await this.#filter.call("configure", { addressRules, ports: this.#filteredPorts });
    await runNetworkCommand(["nft", "-f", "-"], rules);
    this.#appliedRules = rules.join();
  }
}
