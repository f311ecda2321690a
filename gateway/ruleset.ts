import { GATEWAY_ADDRESS, RESOLVER_ADDRESSES } from "../core/protocols/gateway.ts";
import { type AddressRules, BLOCKED_RANGES } from "../platform/network/address-ranges.ts";
import { FILTER_UID } from "./constants.ts";

/** Interface name prefixes by policy type. The rules match on the prefix, so attaching a sandbox changes no rule. */
export const INTERFACE_PREFIX = { unrestricted: "sbxo", limited: "sbxl" } as const;

/**
 * A limited sandbox's connection is redirected to the filter by setting the first four bits of its destination address.
 * The filter's socket then shows the original port, and enough of the address to distinguish the sandbox's hosts.
 */
export const REDIRECT_RANGE = "240.0.0.0/4";

/** Returns the address in `REDIRECT_RANGE` to which a connection to `address` is redirected. */
export function getRedirectAddress(address: string): string {
  return address.replace(/^\d+/, (firstOctet) => String(Number(firstOctet) | 240));
}

export const NFT_TABLE = "inet berth";

/** The set that records each rejected or redirected packet, so that a denial can name the original destination. */
export const ATTEMPTS_SET = "attempts";

function formatSet(name: string, type: string, elements: (string | number)[]): string {
  const elementList = elements.length > 0 ? `elements = { ${elements.join(", ")} };` : "";
  return `set ${name} { type ${type}; flags interval; auto-merge; ${elementList} }`;
}

const formatChain = (name: string, ...rules: string[]) => `chain ${name} {\n${rules.join("\n")}\n}`;

/** Builds one nftables transaction that replaces all rules atomically, so the gateway is never without rules. */
export function buildRuleset({ denied, allowed, resolvers }: AddressRules, filteredPorts: number[]): string[] {
  const [anySandbox, unrestricted, limited] = ["sbx", INTERFACE_PREFIX.unrestricted, INTERFACE_PREFIX.limited].map(
    (prefix) => `"${prefix}*"`,
  );
  const matchDns = "meta l4proto { tcp, udp } th dport 53";
  const recordAttempt = `add @${ATTEMPTS_SET} { ip saddr . ip daddr . th dport }`;
  const dnsForwardingRules = RESOLVER_ADDRESSES.flatMap((address, index) => {
    const upstream = resolvers[index % resolvers.length];
    return upstream ? [`iifname ${unrestricted} ip daddr ${address} ${matchDns} dnat ip to ${upstream}`] : [];
  });
  return [
    `table ${NFT_TABLE}`,
    `delete table ${NFT_TABLE}`,
    `table ${NFT_TABLE} {`,
    formatSet("denied", "ipv4_addr", denied),
    formatSet("allowed", "ipv4_addr", allowed),
    formatSet("blocked", "ipv4_addr", BLOCKED_RANGES),
    formatSet("resolvers", "ipv4_addr", resolvers),
    formatSet("filtered_ports", "inet_service", filteredPorts),
    `set ${ATTEMPTS_SET} { type ipv4_addr . ipv4_addr . inet_service; flags dynamic; size 4096; }`,
    formatChain(
      "reject_packet",
      `iifname ${anySandbox} meta l4proto { tcp, udp } ${recordAttempt}`,
      "meta l4proto tcp reject with tcp reset",
      "reject",
    ),
    formatChain(
      "destination",
      "meta nfproto != ipv4 goto reject_packet",
      "ip daddr @denied goto reject_packet",
      "ip daddr @allowed accept",
      "ip daddr @blocked goto reject_packet",
      "accept",
    ),
    formatChain(
      "source",
      "type filter hook prerouting priority -300;",
      `iifname ${anySandbox} meta nfproto != ipv4 drop`,
      // The interface identifies the sandbox, so a source address that is not routed to that interface is spoofed.
      `iifname ${anySandbox} fib saddr . iif oif missing drop`,
    ),
    formatChain(
      "destination_nat",
      "type nat hook prerouting priority -100;",
      ...dnsForwardingRules,
      `iifname ${limited} udp dport 53 dnat ip to ${GATEWAY_ADDRESS}`,
      `iifname ${limited} tcp dport @filtered_ports ${recordAttempt}`,
      `iifname ${limited} tcp dport @filtered_ports dnat ip to ip daddr | ${REDIRECT_RANGE.split("/")[0]}`,
    ),
    formatChain(
      "forward",
      "type filter hook forward priority 0; policy drop;",
      `iifname ${limited} goto reject_packet`,
      `iifname ${unrestricted} ct status dnat accept`,
      `iifname ${unrestricted} goto destination`,
      `oifname ${unrestricted} ct state established,related accept`,
    ),
    formatChain(
      "input",
      "type filter hook input priority 0; policy drop;",
      `iifname ${limited} udp dport 53 accept`,
      `iifname ${limited} ip daddr ${REDIRECT_RANGE} tcp dport @filtered_ports accept`,
      `iifname ${anySandbox} goto reject_packet`,
      "iif lo accept",
      "ct state established,related accept",
    ),
    formatChain(
      "output",
      "type filter hook output priority 0;",
      "ct direction reply accept",
      `ip daddr @resolvers ${matchDns} accept`,
      `meta skuid ${FILTER_UID} goto destination`,
    ),
    formatChain(
      "source_nat",
      "type nat hook postrouting priority 100;",
      `iifname ${unrestricted} oifname != ${anySandbox} masquerade`,
    ),
    "}",
  ];
}
