/** The IPv4 ranges that are blocked for sandboxes, under any network policy, and for webhooks. */
import { BlockList } from "node:net";

/**
 * Private and reserved ranges, and Azure's host service, which has a public address. The operator can allow addresses
 * in these. With `ALWAYS_BLOCKED_RANGES`, they cover everything except the public internet.
 */
export const BLOCKED_RANGES = [
  "10.0.0.0/8",
  "100.64.0.0/10",
  "168.63.129.16",
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.0.2.0/24",
  "192.168.0.0/16",
  "198.18.0.0/16",
  "198.51.100.0/24",
  "203.0.113.0/24",
];

/** Ranges that route to the gateway itself or to another sandbox. The operator cannot allow these. */
export const ALWAYS_BLOCKED_RANGES = ["0.0.0.0/8", "127.0.0.0/8", "198.19.0.0/16", "224.0.0.0/3"];

/** The gateway's destination rules. Entries are IPv4 addresses or CIDR ranges. */
export interface AddressRules {
  /** Blocked even if also in `allowed`. Includes the engine's host and Berth's services. */
  denied: string[];
  /** The operator's exceptions to `BLOCKED_RANGES`. */
  allowed: string[];
  /** The upstream DNS servers. */
  resolvers: string[];
}

/** Builds a `BlockList` from IPv4 addresses and CIDR ranges. */
export function buildBlockList(ranges: string[]): BlockList {
  const blockList = new BlockList();
  for (const [address = "", prefixLength = "32"] of ranges.map((range) => range.split("/")))
    blockList.addSubnet(address, Number(prefixLength));
  return blockList;
}

/**
 * Returns a predicate that is true for allowed addresses. It mirrors the firewall's `destination` chain, so that the
 * egress filter can report why a connection is denied.
 */
export function createAddressFilter(rules: Pick<AddressRules, "denied" | "allowed">): (address: string) => boolean {
  const denied = buildBlockList(rules.denied);
  const allowed = buildBlockList(rules.allowed);
  const blockedByDefault = buildBlockList(BLOCKED_RANGES);
  return (address) => !denied.check(address) && (allowed.check(address) || !blockedByDefault.check(address));
}

/** Returns true if `host` is a host name, and false if it is an IPv4 address or a CIDR range. */
export const isHostName = (host: string) => /[a-z]/i.test(host);
