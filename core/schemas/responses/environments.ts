import { z } from "zod";
import { mapPackageManagers } from "../../config/package-managers.ts";
import { setupStepSchema } from "../steps.ts";
import { archivableTimestampFields, createIdentityFields, stringMapSchema } from "./common.ts";
import { limitedPolicySchema, networkingResponseSchema, unrestrictedOrNonePolicySchema } from "./networking.ts";
import { resourceViewSchema } from "./resources.ts";

const stringListSchema = z.array(z.string());

const { env: _env, ...setupStepFieldsWithoutEnv } = setupStepSchema.out.shape;

/** An environment's config with defaults applied, and without confidential values. */
const environmentConfigSchema = z.strictObject({
  type: z.enum(["cloud", "docker", "ssh", "local"]),
  host: z.string().nullable(),
  image: z.string().nullable(),
  image_credential_id: z.string().nullable(),
  credential_env: z.array(z.strictObject({ credential_id: z.string(), env_var: z.string().nullish() })),
  dockerfile_commands: stringListSchema,
  ca_certificates: stringListSchema,
  user: z.string().nullable(),
  cwd: z.string().nullable(),
  packages: z.strictObject({ type: z.literal("packages"), ...mapPackageManagers(() => stringListSchema) }),
  resources: z.array(resourceViewSchema),
  setup_commands: z.array(z.strictObject(setupStepFieldsWithoutEnv)).describe("As they were sent, without env"),
  // Anthropic's SDK expects `allow_mcp_servers` on an environment's limited policy.
  networking: z.union([
    unrestrictedOrNonePolicySchema,
    limitedPolicySchema.extend({ allow_mcp_servers: z.literal(false) }),
  ]),
  setup_networking: networkingResponseSchema,
  limits: z.strictObject({ cpus: z.number(), memory: z.int(), pids: z.int(), disk: z.int().nullable() }).nullable(),
  command_policy: z.strictObject({ allow: stringListSchema.nullable(), deny: stringListSchema }).nullable(),
  cache_ttl_seconds: z.int(),
  pool: z.strictObject({ size: z.int() }).nullable(),
});

export const environmentResponseSchema = z
  .strictObject({
    ...createIdentityFields("environment"),
    name: z.string(),
    description: z.string().nullable(),
    metadata: stringMapSchema,
    config: environmentConfigSchema,
    ...archivableTimestampFields,
  })
  .meta({ id: "Environment" });

export type EnvironmentResponse = z.output<typeof environmentResponseSchema>;

export const environmentDeletedResponseSchema = z.strictObject({
  ...createIdentityFields("environment_deleted"),
  environment_id: z.string(),
});
