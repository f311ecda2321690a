/**
 * The stored format of an environment's config: the output of the request schema, without its limits and transforms.
 */
import { z } from "zod";
import { mapPackageManagers } from "../config/package-managers.ts";
import type { Config } from "../schemas/config.ts";
import { storedCheckoutSchema, stringListSchema, stringMapSchema } from "./common.ts";
import { StoredFormat } from "./format.ts";
import { networkingFormat } from "./network.ts";

const optionalString = z.string().nullish();
const optionalNumber = z.number().nullish();
const optionalBoolean = z.boolean().nullish();
const optionalStringList = stringListSchema.nullish();

const credentialEnvSchema = z.array(z.strictObject({ credential_id: z.string(), env_var: optionalString }));

const resourceSchema = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("file"),
    file_id: optionalString,
    data: optionalString,
    mount_path: optionalString,
    mode: optionalNumber,
  }),
  z.strictObject({
    type: z.enum(["git", "github_repository"]),
    url: z.string(),
    checkout: storedCheckoutSchema.nullish(),
    authorization_token: optionalString,
    credential_id: optionalString,
    mount_path: optionalString,
  }),
  z.strictObject({
    type: z.literal("directory"),
    host_path: z.string(),
    mount_path: z.string(),
    access: z.enum(["ro", "rw"]).nullish(),
  }),
  z.strictObject({ type: z.literal("artifact"), artifact_id: z.string(), mount_path: z.string() }),
]);

const setupStepSchema = z.strictObject({
  command: z.string(),
  name: optionalString,
  cwd: optionalString,
  user: optionalString,
  env: stringMapSchema.nullish(),
  credential_env: credentialEnvSchema.nullish(),
  timeout_seconds: optionalNumber,
  idempotent: optionalBoolean,
  retries: optionalNumber,
  cache: optionalBoolean,
  background: optionalBoolean,
  ready_check: z.strictObject({ command: z.string(), timeout_seconds: optionalNumber }).nullish(),
  restart: optionalBoolean,
});

/** `toZod` makes it a compile error to change the request schema's output type without changing this format. */
export const environmentConfigFormat = new StoredFormat(
  "environment config",
  z.toZod<Config>()(
    z.strictObject({
      type: z.enum(["cloud", "docker", "ssh", "local"]).nullish(),
      host: optionalString,
      image: optionalString,
      image_credential_id: optionalString,
      dockerfile_commands: optionalStringList,
      ca_certificates: optionalStringList,
      user: optionalString,
      cwd: optionalString,
      packages: z
        .strictObject({ type: z.literal("packages").optional(), ...mapPackageManagers(() => optionalStringList) })
        .nullish(),
      resources: z.array(resourceSchema).nullish(),
      env: stringMapSchema.nullish(),
      credential_env: credentialEnvSchema.nullish(),
      setup_commands: z.array(setupStepSchema).nullish(),
      networking: networkingFormat.schema.nullish(),
      setup_networking: networkingFormat.schema.nullish(),
      limits: z
        .strictObject({ cpus: optionalNumber, memory: optionalNumber, pids: optionalNumber, disk: optionalNumber })
        .nullish(),
      command_policy: z.strictObject({ allow: optionalStringList, deny: optionalStringList }).nullish(),
      cache_ttl_seconds: optionalNumber,
      pool: z.strictObject({ size: z.number() }).nullish(),
    }),
  ),
);
