/** The schema of `config`, which an environment and a session share. */
import { z } from "zod";
import { DockerfileError, parseInstructions } from "../config/dockerfile.ts";
import { mapPackageManagers } from "../config/package-managers.ts";
import { MAX, MiB } from "../limits.ts";
import { HostAllowList, parseHostRule } from "../network/host-rules.ts";
import {
  absolutePathSchema,
  byteSizeSchema,
  createLineSchema,
  createListSchema,
  credentialEnvSchema,
  envInputSchema,
  scriptSchema,
  userSchema,
} from "./fields.ts";
import { resourceSchema } from "./resources.ts";
import { setupStepListSchema } from "./steps.ts";

/** An entry of `allowed_hosts`, converted to lower case. */
export const hostRuleSchema = z
  .string()
  .refine(
    parseHostRule,
    "must be a host such as example.com, *.example.com or example.com:5432, with no scheme or path",
  )
  .overwrite((rule) => rule.toLowerCase());

/** A network policy. The output of a `limited` policy has its defaults applied. */
export const networkingSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.enum(["unrestricted", "none"]) }),
  z
    .strictObject({
      type: z.literal("limited"),
      allowed_hosts: createListSchema(hostRuleSchema)
        .refine(
          (hosts) => new HostAllowList(hosts).ports.length <= MAX.ports,
          `must have at most ${MAX.ports} distinct ports`,
        )
        .nullish(),
      allow_package_managers: z.boolean().nullish(),
      allow_mcp_servers: z.literal(false, { error: "must be false; list the MCP servers in allowed_hosts" }).nullish(),
    })
    .transform(({ type, allowed_hosts, allow_package_managers }) => ({
      type,
      allowed_hosts: allowed_hosts ?? [],
      allow_package_managers: allow_package_managers ?? false,
    })),
]);

const packageNameSchema = createLineSchema(1024)
  .trim()
  .regex(/^[^-]/, "must be a package, not an option")
  .refine(
    (value) => !/:\/\/[^/\s]*:[^/\s]*@/.test(value),
    "must not contain credentials, which would be visible in the process list; pass them to the package manager in env",
  );

const packagesSchema = z.strictObject({
  type: z.literal("packages").optional(),
  ...mapPackageManagers(() => createListSchema(packageNameSchema).nullish()),
});

const sizeLimitSchema = byteSizeSchema.refine((bytes) => bytes >= 16 * MiB, "must be at least 16MiB");

export const limitsSchema = z.strictObject({
  cpus: z.number().min(0.01).max(1024).nullish(),
  memory: sizeLimitSchema.nullish(),
  pids: z.int().min(32).max(4_000_000).nullish(),
  disk: sizeLimitSchema.nullish(),
});

const dockerfileCommandSchema = scriptSchema.superRefine((source, context) => {
  try {
    parseInstructions(source);
  } catch (error) {
    if (!(error instanceof DockerfileError)) throw error;
    context.addIssue({ code: "custom", message: error.message });
  }
});

const certificateSchema = scriptSchema
  .regex(
    /-----BEGIN CERTIFICATE-----\n[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----/,
    "must be a certificate in PEM format",
  )
  .refine((pem) => !pem.includes("PRIVATE KEY"), "must not contain a private key");

const commandPolicyRuleSchema = createLineSchema(256).trim().min(1);

export const configSchema = z.strictObject({
  type: z.enum(["cloud", "docker", "ssh", "local"]).nullish(),
  host: createLineSchema(63).nullish(),
  image: z
    .string()
    .max(512)
    .regex(/^[a-z0-9][\w.:/@-]*$/i, "must be an image reference such as debian:12")
    .refine((name) => !/\.\.|\/\/|\/\./.test(name), "must be an image reference such as debian:12")
    .nullish(),
  image_credential_id: createLineSchema(128).nullish(),
  dockerfile_commands: createListSchema(dockerfileCommandSchema).nullish(),
  ca_certificates: createListSchema(certificateSchema).nullish(),
  user: userSchema.nullish(),
  cwd: absolutePathSchema.nullish(),
  packages: packagesSchema.nullish(),
  resources: createListSchema(resourceSchema).nullish(),
  env: envInputSchema.nullish(),
  credential_env: credentialEnvSchema.nullish(),
  setup_commands: setupStepListSchema.nullish(),
  networking: networkingSchema.nullish(),
  setup_networking: networkingSchema.nullish(),
  limits: limitsSchema.nullish(),
  command_policy: z
    .strictObject({
      allow: createListSchema(commandPolicyRuleSchema).nullish(),
      deny: createListSchema(commandPolicyRuleSchema).nullish(),
    })
    .nullish(),
  cache_ttl_seconds: z.int().min(0).max(MAX.ttlSeconds).nullish(),
  pool: z.strictObject({ size: z.int().min(0).max(MAX.poolSize) }).nullish(),
});

export type Config = z.output<typeof configSchema>;
export type ConfigInput = z.input<typeof configSchema>;
