/** A sandbox's egress policy, and the denials that it produces. */
import type { StoredValue } from "../stored/format.ts";
import type { networkingFormat } from "../stored/network.ts";
import { HostAllowList, parseHostRule } from "./host-rules.ts";

export type Networking = StoredValue<typeof networkingFormat>;

export const DENIAL_REASONS = ["not_allowed", "forbidden_address", "unnamed"] as const;

/** A connection or DNS query that the gateway blocked. */
export interface NetworkDenial {
  host: string;
  /** Null for a DNS query. */
  port: number | null;
  reason: (typeof DENIAL_REASONS)[number];
}

/** Returns true if `policy` adds the image's package registries to its allow-list. */
export const allowsPackageRegistries = (policy: Networking) =>
  policy.type === "limited" && policy.allow_package_managers;

/**
 * Checks that `policy` allows no more than `maxPolicy`. Returns undefined if so, and otherwise a clause about
 * `maxPolicy` for an error message, such as `which does not allow example.com`.
 */
export function findNetworkPolicyViolation(maxPolicy: Networking, policy: Networking): string | undefined {
  if (maxPolicy.type === "unrestricted" || policy.type === "none") return undefined;
  if (maxPolicy.type !== "limited" || policy.type !== "limited") return `which is "${maxPolicy.type}"`;
  if (policy.allow_package_managers && !maxPolicy.allow_package_managers) {
    return "which does not allow package managers";
  }
  const allowList = new HostAllowList(maxPolicy.allowed_hosts);
  const uncoveredHost = policy.allowed_hosts.find((host) => {
    const rule = parseHostRule(host);
    return !rule?.ports.every((port) => allowList.allows(rule.name, port));
  });
  return uncoveredHost && `which does not allow ${uncoveredHost}`;
}

const DENIAL_HINTS: Record<NetworkDenial["reason"], string> = {
  not_allowed: "",
  forbidden_address: " (a private or reserved address; see BERTH_ALLOWED_PRIVATE_HOSTS)",
  unnamed: " (the connection had no TLS server name or HTTP Host header)",
};

/** Formats a denial as `host[:port]`, with a hint unless the host is simply not in the allow-list. */
export function formatNetworkDenial({ host, port, reason }: NetworkDenial): string {
  return `${host}${port === null ? "" : `:${port}`}${DENIAL_HINTS[reason]}`;
}
