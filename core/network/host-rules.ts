/** Parses and matches the entries of `allowed_hosts`. */

/** The ports that a rule without a port allows: HTTP and HTTPS. */
export const WEB_PORTS = [80, 443];

interface HostRule {
  /** A host name, an IPv4 address, or `*.domain`, which matches subdomains at any depth but not the domain itself. */
  name: string;
  ports: number[];
}

const MAX_HOST_LENGTH = 253;
const MAX_LABEL_LENGTH = 63;
const MAX_PORT = 65_535;
const OCTET_PATTERN = /^(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)$/;

export function isIpv4Address(host: string): boolean {
  const octets = host.split(".");
  return octets.length === 4 && octets.every((octet) => OCTET_PATTERN.test(octet));
}

/**
 * Returns `text` in lower case without a trailing dot, or undefined if it is neither a host name nor an IPv4 address.
 */
export function normalizeHost(text: string): string | undefined {
  if (text.length > MAX_HOST_LENGTH + ".".length || !/^[\w.-]+$/.test(text)) return undefined;
  const host = text.toLowerCase().replace(/\.$/, "");
  const labels = host.split(".");
  const isHostName =
    host.length <= MAX_HOST_LENGTH &&
    labels.every((label) => label.length > 0 && label.length <= MAX_LABEL_LENGTH) &&
    !/^\d+$/.test(labels.at(-1) ?? "");
  return isHostName || isIpv4Address(host) ? host : undefined;
}

/** Parses `[*.]host[:port]`. Returns undefined if `text` is not a valid rule. */
export function parseHostRule(text: string): HostRule | undefined {
  const [, wildcardPrefix = "", hostText = "", port] = /^(\*\.)?([^:]*)(?::(\d{1,5}))?$/.exec(text) ?? [];
  const host = normalizeHost(hostText);
  if (!host || (wildcardPrefix && isIpv4Address(host))) return undefined;
  if (port && (Number(port) < 1 || Number(port) > MAX_PORT)) return undefined;
  return { name: wildcardPrefix + host, ports: port ? [Number(port)] : WEB_PORTS };
}

const matchesHost = (ruleName: string, host: string) =>
  ruleName === host || (ruleName.startsWith("*.") && host.endsWith(ruleName.slice(1)));

/** A list of host rules. The constructor ignores invalid rules. */
export class HostAllowList {
  readonly #rules: HostRule[];

  constructor(rules: readonly string[]) {
    this.#rules = rules.flatMap((rule) => parseHostRule(rule) ?? []);
  }

  /** Returns true if a rule matches the normalized `host` on `port`, or on any port if `port` is omitted. */
  allows(host: string, port?: number): boolean {
    return this.#rules.some(
      ({ name, ports }) => matchesHost(name, host) && (port === undefined || ports.includes(port)),
    );
  }

  /** The distinct ports of all rules. */
  get ports(): number[] {
    return [...new Set(this.#rules.flatMap(({ ports }) => ports))];
  }

  /** Returns the hosts of the non-wildcard rules for `port`. */
  listExactHosts(port: number): string[] {
    return this.#rules
      .filter(({ name, ports }) => ports.includes(port) && !name.startsWith("*"))
      .map(({ name }) => name);
  }
}
