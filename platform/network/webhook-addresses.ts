/** Decides which addresses a webhook may be delivered to, to prevent server-side request forgery. */
import { Resolver } from "node:dns/promises";
import { isIPv4 } from "node:net";
import { getErrorMessage } from "../../core/errors.ts";
import type { Settings } from "../config/settings.ts";
import { ALWAYS_BLOCKED_RANGES, buildBlockList, createAddressFilter, isHostName } from "./address-ranges.ts";
import { listServicePorts, resolveServiceAddresses } from "./service-endpoints.ts";

export interface WebhookAddressRules {
  /** The addresses and CIDR ranges of `BERTH_ALLOWED_PRIVATE_HOSTS`. */
  allowed: string[];
  /** The addresses and CIDR ranges of `BERTH_DENIED_HOSTS`. */
  denied: string[];
  serviceAddresses: string[];
  servicePorts: number[];
}

/** Describes a blocked address in error messages. */
export const BLOCKED_ADDRESS_REASON =
  "a private or reserved address, or one of Berth's own; see BERTH_ALLOWED_PRIVATE_HOSTS";

/** Returns true for an address that a sandbox with unrestricted networking can reach, or an allowed loopback address. */
export function isWebhookAddressAllowed(rules: WebhookAddressRules, address: string, port: number): boolean {
  if (!isIPv4(address)) return false;
  const { allowed, denied, serviceAddresses, servicePorts } = rules;
  // In development the receiver runs on Berth's own machine. A loopback address must be listed exactly, not as part of
  // a range, and Berth's own ports stay blocked.
  if (address.startsWith("127."))
    return allowed.includes(address) && !buildBlockList(denied).check(address) && !servicePorts.includes(port);
  return createAddressFilter({ denied: [...ALWAYS_BLOCKED_RANGES, ...serviceAddresses, ...denied], allowed })(address);
}

/** Queries DNS directly. `dns.lookup` uses libuv's small thread pool, which a caller's slow host name could exhaust. */
async function resolveHost(host: string): Promise<string[]> {
  if (!isHostName(host)) return [host];
  return host === "localhost" ? ["127.0.0.1"] : new Resolver({ timeout: 2000, tries: 2 }).resolve4(host);
}

/** Fails closed: throws on any DNS error other than a name with no address. */
function resolveDeniedHost(host: string): Promise<string[]> {
  return resolveHost(host).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOTFOUND" || error.code === "ENODATA") return [];
    throw new Error(`${host}, which is in BERTH_DENIED_HOSTS, could not be resolved`);
  });
}

async function resolveAddressRules(settings: Settings): Promise<WebhookAddressRules> {
  const [allowed, denied, serviceAddresses] = await Promise.all([
    Promise.all(settings.BERTH_ALLOWED_PRIVATE_HOSTS.map((host) => resolveHost(host).catch(() => []))),
    Promise.all(settings.BERTH_DENIED_HOSTS.map(resolveDeniedHost)),
    resolveServiceAddresses(settings),
  ]);
  return { allowed: allowed.flat(), denied: denied.flat(), serviceAddresses, servicePorts: listServicePorts(settings) };
}

/**
 * Resolves a webhook URL's host and returns the allowed addresses. To prevent DNS rebinding, the caller must connect to
 * one of these and must not resolve the host again.
 */
export async function resolveWebhookAddresses(
  { hostname, port, protocol }: URL,
  settings: Settings,
): Promise<string[]> {
  const [rules, addresses] = await Promise.all([
    resolveAddressRules(settings),
    resolveHost(hostname).catch((error) => {
      throw new Error(`the name has no IPv4 address (${error.code ?? getErrorMessage(error)})`);
    }),
  ]);
  const portNumber = Number(port) || (protocol === "https:" ? 443 : 80);
  return addresses.filter((address) => isWebhookAddressAllowed(rules, address, portNumber));
}
