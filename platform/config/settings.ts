import { homedir } from "node:os";
import { join, resolve } from "node:path";
import ipaddr from "ipaddr.js";
import { z } from "zod";
import { OPERATOR_TENANT } from "../../core/auth/access-control.ts";
import { HEARTBEAT_TIMEOUT_SECONDS } from "../../core/limits.ts";
import { hostRuleSchema, limitsSchema } from "../../core/schemas/config.ts";
import { absolutePathSchema, byteSizeSchema } from "../../core/schemas/fields.ts";
import { tenantNameSchema } from "../../core/schemas/keys.ts";
import { validateInput } from "../../core/validation/validate.ts";

/** Creates a settingsSchema for a list whose items are separated by commas or whitespace. */
const createListSchema = <Item extends z.ZodType<unknown, string>>(itemSchema: Item) =>
  z
    .string()
    .default("")
    .transform((value) => value.split(/[\s,]+/).filter(Boolean))
    .pipe(z.array(itemSchema));

const createIntegerSchema = (min: number, max: number) =>
  z.string().regex(/^\d+$/, "must be a whole number").transform(Number).pipe(z.int().min(min).max(max));

const portSchema = createIntegerSchema(0, 65535);
const httpUrlSchema = z.url({ protocol: /^https?$/, error: "must be an http:// or https:// URL" });

const privateHostSchema = z
  .string()
  .refine(
    (value) =>
      ipaddr.IPv4.isValidFourPartDecimal(value) ||
      ipaddr.IPv4.isValidCIDRFourPartDecimal(value) ||
      /^([a-z0-9-]+\.)*[a-z][a-z0-9-]*$/i.test(value),
    "must be an IPv4 address, a range such as 10.1.0.0/16, or a host name",
  );

/** Parses `TENANT=PATH`. A bare `PATH` belongs to the operator's tenant. */
const allowedHostDirectorySchema = z
  .string()
  .transform((value) => {
    const [, tenant = OPERATOR_TENANT, path = ""] = /^(?:([^/=]+)=)?(.*)$/s.exec(value.trim()) ?? [];
    return { tenant, path };
  })
  .pipe(z.object({ tenant: tenantNameSchema, path: absolutePathSchema }));

const headerValueSchema = z.string().regex(/^[!-~]+$/, "must be printable ASCII with no spaces");

const encryptionKeySchema = z
  .string()
  .transform((value) => Buffer.from(value, /^[0-9a-f]{64}$/i.test(value) ? "hex" : "base64"))
  .refine((key) => key.length === 32, "must be 32 bytes in base64 or hex; `openssl rand -base64 32` generates one");

/** The environment variables that configure Berth. docs/operating.md describes each one. */
const settingsSchema = z.object({
  BERTH_HOST: z.string().default("127.0.0.1"),
  BERTH_PORT: portSchema.default(8710),
  BERTH_URL: httpUrlSchema.optional(),
  BERTH_DATA_DIR: z
    .string()
    .default(join(homedir(), ".berth"))
    .transform((path) => resolve(path)),
  BERTH_DATABASE_URL: z
    .string()
    .regex(/^(sqlite:.|postgres(ql)?:\/\/)/, "must be sqlite:PATH or postgres://…")
    .optional(),
  BERTH_DATABASE_CONNECTIONS: createIntegerSchema(2, 1000).default(10),
  BERTH_BLOB_URL: z.url({ protocol: /^s3$/, error: "must be s3://BUCKET or s3://BUCKET/PREFIX" }).optional(),
  BERTH_S3_ENDPOINT: httpUrlSchema.optional(),
  BERTH_RETENTION_DAYS: createIntegerSchema(0, 36_500).default(30),
  BERTH_CACHE_SIZE: byteSizeSchema.prefault("20GiB"),
  BERTH_API_KEY: headerValueSchema.optional(),
  BERTH_ENCRYPTION_KEYS: createListSchema(encryptionKeySchema),
  BERTH_DEFAULT_IMAGE: z.string().default("berth-sandbox:1"),
  BERTH_GATEWAY_IMAGE: z.string().default("berth-gateway:1"),
  BERTH_GATEWAY_DNS: createListSchema(z.ipv4("must be an IPv4 address")),
  BERTH_ALLOWED_PRIVATE_HOSTS: createListSchema(privateHostSchema),
  BERTH_DENIED_HOSTS: createListSchema(privateHostSchema),
  BERTH_PACKAGE_HOSTS: createListSchema(hostRuleSchema),
  BERTH_DOCKER: z.enum(["on", "off"]).default("on"),
  BERTH_LOCAL_TENANT: tenantNameSchema.optional(),
  BERTH_LOCAL_DIR: absolutePathSchema.optional(),
  BERTH_SSH_HOSTS: z.string().optional(),
  BERTH_MAX_LIMITS: createListSchema(z.string())
    .transform((pairs): unknown => {
      const overrides = pairs.map((pair) => pair.split("=")).map(([name, value]) => [name, Number(value) || value]);
      return { memory: "32GiB", pids: 16_384, ...Object.fromEntries(overrides) };
    })
    .pipe(limitsSchema),
  BERTH_RUNTIME: z.string().optional(),
  BERTH_RATE_LIMIT: createIntegerSchema(1, 1_000_000).default(1000),
  BERTH_ALLOWED_HOST_DIRS: z
    .string()
    .default("")
    .transform((value) => value.split(/[,:]/).filter(Boolean))
    .pipe(z.array(allowedHostDirectorySchema)),
  BERTH_MAX_SANDBOXES: createIntegerSchema(0, 60_000).optional(),
  // Below the heartbeat timeout, a lost host would still count as online and be assigned sessions.
  BERTH_HOST_LOST_SECONDS: createIntegerSchema(HEARTBEAT_TIMEOUT_SECONDS, 86_400).default(300),
  BERTH_WORKER_HOST: z.string().default("127.0.0.1"),
  BERTH_WORKER_PORT: portSchema.default(0),
  BERTH_LOG_LEVEL: z.enum(["debug", "info", "warn", "error", "silent"]).optional(),
  BERTH_METRICS_HOST: z.string().default("127.0.0.1"),
  BERTH_METRICS_PORT: createIntegerSchema(1, 65535).optional(),
  BERTH_SHUTDOWN_SECONDS: createIntegerSchema(0, 86_400).optional(),
  BERTH_SHUTDOWN_DELAY_SECONDS: createIntegerSchema(0, 600).default(0),
  OTEL_EXPORTER_OTLP_ENDPOINT: httpUrlSchema.optional(),
  BERTH_TEMPORAL_UI_URL: httpUrlSchema.optional(),
  TEMPORAL_ADDRESS: z.string().optional(),
  TEMPORAL_NAMESPACE: z.string().default("default"),
  TEMPORAL_API_KEY: headerValueSchema.optional(),
  TEMPORAL_TLS: z.stringbool({ error: "must be true or false" }).optional(),
  TEMPORAL_TLS_CLIENT_CERT_PATH: z.string().optional(),
  TEMPORAL_TLS_CLIENT_KEY_PATH: z.string().optional(),
  TEMPORAL_TLS_SERVER_CA_CERT_PATH: z.string().optional(),
  TEMPORAL_TLS_SERVER_NAME: z.string().optional(),
});

export type Settings = z.output<typeof settingsSchema>;

/** Parses and validates the settings in `env`. An empty variable counts as unset. */
export function readSettings(env: NodeJS.ProcessEnv = process.env): Settings {
  const nonEmptyEntries = Object.entries(env).flatMap(([name, value]) => (value?.trim() ? [[name, value.trim()]] : []));
  return validateInput(settingsSchema, Object.fromEntries(nonEmptyEntries));
}

/** Returns `http://HOST:PORT`, with an IPv6 address in brackets. */
export function formatHttpOrigin(host: string, port: number): string {
  return `http://${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** Returns the API's base URL for clients, without a trailing slash. */
export function getApiUrl({ BERTH_URL, BERTH_HOST, BERTH_PORT }: Settings): string {
  return (BERTH_URL ?? formatHttpOrigin(BERTH_HOST, BERTH_PORT)).replace(/\/$/, "");
}
