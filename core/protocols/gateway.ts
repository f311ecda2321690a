/**
 * The protocol between a worker and its engine's gateway: one line of JSON per request and per response. Workers and
 * gateways of different versions run together during an upgrade, so the keys must not change.
 */
import { z } from "zod";
import { DENIAL_REASONS } from "../network/policy.ts";

/** A worker replaces a gateway that has a lower version. The replacement closes all open connections. */
export const GATEWAY_VERSION = 1;

/** The first two octets of every sandbox address. 198.19.0.0/16 is reserved for benchmarks, and is never routed. */
export const SANDBOX_NETWORK = "198.19";
export const GATEWAY_ADDRESS = `${SANDBOX_NETWORK}.0.1`;
/** The DNS server addresses that sandboxes use. Each one maps to one upstream resolver. */
export const RESOLVER_ADDRESSES = [GATEWAY_ADDRESS, `${SANDBOX_NETWORK}.0.2`];

/** Sets the operator's address rules and the upstream DNS resolvers. */
const configureCommandSchema = z.object({
  type: z.literal("configure"),
  /** Both lists have addresses, CIDR ranges and host names. `deniedHosts` takes precedence. */
  allowedPrivateHosts: z.array(z.string()),
  deniedHosts: z.array(z.string()),
  resolvers: z.array(z.ipv4()),
});

/** Sets the network policy of one sandbox. */
const policyCommandSchema = z.object({
  type: z.literal("policy"),
  sandboxId: z.string(),
  container: z.string().regex(/^[0-9a-f]{64}$/),
  /** The PID of the container's init process, in the host's PID namespace. */
  pid: z.int().positive(),
  /** The gateway ignores an update whose generation is lower than that of the last one that it applied. */
  generation: z.int(),
  policy: z.discriminatedUnion("type", [
    z.object({ type: z.enum(["unrestricted", "none"]) }),
    z.object({ type: z.literal("limited"), hosts: z.array(z.string()) }),
  ]),
});

/** Requests the denials whose `sequence` is greater than `after`. */
const denialsCommandSchema = z.object({ type: z.literal("denials"), after: z.int() });

export const gatewayRequestSchema = z.object({
  id: z.int(),
  /** The `GatewayCommand`. */
  order: z.discriminatedUnion("type", [configureCommandSchema, policyCommandSchema, denialsCommandSchema]),
});

const denialReportSchema = z.object({
  sandboxId: z.string(),
  sequence: z.int(),
  /** The time since the denial. It is relative, because the gateway's clock may differ from the worker's. */
  ageMs: z.number(),
  host: z.string().regex(/^[\w.-]{1,253}$/),
  port: z.int().nullable(),
  reason: z.enum(DENIAL_REASONS),
});

export const gatewayResponseSchema = z.object({
  id: z.int(),
  error: z.string().optional(),
  denials: z.array(denialReportSchema).optional(),
});

export type GatewayConfig = Omit<z.output<typeof configureCommandSchema>, "type">;
export type PolicyUpdate = Omit<z.output<typeof policyCommandSchema>, "type">;
export type GatewayCommand = z.output<typeof gatewayRequestSchema>["order"];
export type GatewayResponse = z.output<typeof gatewayResponseSchema>;
export type DenialReport = z.output<typeof denialReportSchema>;
