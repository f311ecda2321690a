import type { Socket } from "node:net";
import { HostAllowList, isIpv4Address, WEB_PORTS } from "../../core/network/host-rules.ts";
import type { NetworkDenial } from "../../core/network/policy.ts";
import { getRedirectAddress } from "../ruleset.ts";
import { setAndEvictOldest } from "./bounded-map.ts";
import type { UpstreamResolver } from "./upstream-resolver.ts";

/** Per-sandbox limits, so that one sandbox cannot exhaust the filter that all sandboxes share. */
const MAX_CONNECTIONS = 2048;
const MAX_CONCURRENT_LOOKUPS = 128;
const MAX_CACHE_ENTRIES = 1024;
const MAX_ADDRESSES_PER_HOST = 64;

/** Long enough for a connection to reuse the lookup that its client made just before. */
const LOOKUP_TTL_MS = 1000;

interface CachedLookup {
  startedAt: number;
  result: Promise<string[]>;
  /** The addresses from this lookup and earlier ones, since a client can still have an earlier response cached. */
  knownAddresses: string[];
}

interface ResolvedHost {
  host: string;
  address: string;
}

/** The filter's state for one sandbox: its allow list, open connections and DNS cache. */
export class SandboxFilterState {
  isLimited = true;
  allowList = new HostAllowList([]);
  readonly reportDenial: (denial: NetworkDenial) => void;
  readonly #resolver: UpstreamResolver;
  readonly #connections = new Map<Socket, { authorizedHosts: string[]; port: number }>();
  readonly #lookupsByHost = new Map<string, CachedLookup>();
  /** By redirect address: the original destination or, until it is known, the ports of the denials that need it. */
  readonly #originalDestinations = new Map<string, string | Set<number>>();
  #activeLookupCount = 0;

  constructor(resolver: UpstreamResolver, reportDenial: (denial: NetworkDenial) => void) {
    this.#resolver = resolver;
    this.reportDenial = reportDenial;
  }

  /** Replaces the allow list, and resets each connection that the new list does not allow. */
  setAllowedHosts(hosts: string[]): void {
    this.allowList = new HostAllowList(hosts);
    for (const [client, { authorizedHosts, port }] of this.#connections) {
      if (!authorizedHosts.every((host) => this.allowList.allows(host, port))) client.resetAndDestroy();
    }
  }

  /** Tracks `client` until it closes. Returns false if the sandbox already has `MAX_CONNECTIONS`. */
  addConnection(client: Socket, port: number): boolean {
    if (this.#connections.size >= MAX_CONNECTIONS) return false;
    this.#connections.set(client, { authorizedHosts: [], port });
    client.once("close", () => this.#connections.delete(client));
    return true;
  }

  /** Returns true if `client` may connect to `host`. The connection is reset if a later policy disallows `host`. */
  authorizeConnection(client: Socket, host: string): boolean {
    const connection = this.#connections.get(client);
    if (!connection || !this.allowList.allows(host, connection.port)) return false;
    connection.authorizedHosts.push(host);
    return true;
  }

  /** Returns the allowed addresses of `host`. If all its addresses are blocked, reports that and returns undefined. */
  async resolveAllowedAddresses(host: string, port: number | null): Promise<string[] | undefined> {
    const addresses = isIpv4Address(host) ? [host] : await this.#resolveHost(host);
    const allowedAddresses = addresses.filter(this.#resolver.isAddressAllowed);
    if (addresses.length === 0 || allowedAddresses.length > 0) return allowedAddresses;
    this.reportDenial({ host, port, reason: "forbidden_address" });
    return undefined;
  }

  /** Finds the allowed host whose address maps to `redirectAddress`, using the DNS responses that the sandbox got. */
  async findDestinationHost(redirectAddress: string, port: number): Promise<ResolvedHost | undefined> {
    const findMatch = () =>
      [
        ...this.allowList
          .listExactHosts(port)
          .filter(isIpv4Address)
          .map((host) => ({ host, address: host })),
        ...this.#listResolvedHosts(),
      ].find(
        ({ host, address }) =>
          getRedirectAddress(address) === redirectAddress &&
          this.allowList.allows(host, port) &&
          this.#resolver.isAddressAllowed(address),
      );
    const match = findMatch();
    if (match) return match;
    // The client may have resolved the name under an earlier policy, in which case it is not in this cache.
    await Promise.allSettled(
      this.allowList.listExactHosts(port).map((host) => isIpv4Address(host) || this.#resolveHost(host)),
    );
    return findMatch();
  }

  /** Reports a denied connection to `address`, under the host name that last resolved to it, if there is one. */
  reportDeniedAddress(address: string, port: number): void {
    const host = this.#listResolvedHosts().findLast((resolved) => resolved.address === address)?.host ?? address;
    const reason = this.allowList.allows(host, port) && WEB_PORTS.includes(port) ? "unnamed" : "not_allowed";
    this.reportDenial({ host, port, reason: this.#resolver.isAddressAllowed(address) ? reason : "forbidden_address" });
  }

  /**
   * Reports a denied connection of which only the redirect address is known. The firewall's record of the original
   * destination can arrive before or after this call; the report is deferred until it has arrived.
   */
  reportDeniedRedirect(redirectAddress: string, port: number): void {
    const entry = this.#originalDestinations.get(redirectAddress);
    if (typeof entry === "string") this.reportDeniedAddress(entry, port);
    else {
      const deferredPorts = (entry ?? new Set<number>()).add(port);
      setAndEvictOldest(this.#originalDestinations, redirectAddress, deferredPorts, MAX_CACHE_ENTRIES);
    }
  }

  /** Records the original destination of a redirected connection, and reports the denials that were deferred for it. */
  recordOriginalDestination(address: string): void {
    const redirectAddress = getRedirectAddress(address);
    const entry = this.#originalDestinations.get(redirectAddress);
    if (entry instanceof Set) for (const port of entry) this.reportDeniedAddress(address, port);
    setAndEvictOldest(this.#originalDestinations, redirectAddress, address, MAX_CACHE_ENTRIES);
  }

  #listResolvedHosts(): ResolvedHost[] {
    return [...this.#lookupsByHost].flatMap(([host, { knownAddresses }]) =>
      knownAddresses.map((address) => ({ host, address })),
    );
  }

  async #resolveHost(host: string): Promise<string[]> {
    const cached = this.#lookupsByHost.get(host);
    if (cached && performance.now() - cached.startedAt < LOOKUP_TTL_MS) return cached.result;
    if (this.#activeLookupCount >= MAX_CONCURRENT_LOOKUPS)
      throw new Error(`the sandbox already has ${MAX_CONCURRENT_LOOKUPS} DNS lookups in progress`);
    this.#activeLookupCount++;
    const lookup = {
      startedAt: performance.now(),
      result: this.#resolver.resolve(host).finally(() => this.#activeLookupCount--),
      knownAddresses: cached?.knownAddresses ?? [],
    };
    setAndEvictOldest(this.#lookupsByHost, host, lookup, MAX_CACHE_ENTRIES);
    const addresses = await lookup.result;
    lookup.knownAddresses = [...new Set([...addresses, ...lookup.knownAddresses])].slice(0, MAX_ADDRESSES_PER_HOST);
    return addresses;
  }
}
