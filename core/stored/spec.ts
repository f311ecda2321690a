/** The stored format of a resolved spec. Parts of it are inputs of cache keys and pool keys. */
import { z } from "zod";
import { stringListSchema, stringMapSchema } from "./common.ts";
import { StoredFormat } from "./format.ts";
import { hostCapabilitySchema } from "./hosts.ts";
import { networkingFormat } from "./network.ts";

/** Hashes of a stage's inputs other than its image and its steps. A cache miss reports which of them changed. */
export const stageInputsFormat = new StoredFormat(
  "stage inputs",
  z.strictObject({ env: z.string(), limits: z.string(), setup_networking: z.string() }),
);

const stageSchema = z.strictObject({
  /** If 0, the stage is not cached, and its steps run in the session's own sandbox. */
  ttlSeconds: z.number(),
  /** Shared by the stages that replace each other as one environment is edited. */
  lineage: z.string(),
  inputs: stageInputsFormat.schema,
  /** Set only for a build: cache entries built before this time (epoch milliseconds) are too old for its requester. */
  notBefore: z.number().optional(),
});

export const commandPolicySchema = z.strictObject({
  /** Command prefixes, matched by whole arguments. Null allows every command. */
  allow: stringListSchema.nullable(),
  /** Commands, with or without arguments, and absolute paths in which `*` matches any part of one path segment. */
  deny: stringListSchema,
});

/** Values keep their quotes and variable references until the image's environment is known. */
export const imageSettingSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("ENV"), pairs: z.array(z.tuple([z.string(), z.string()])) }),
  z.strictObject({ type: z.enum(["USER", "WORKDIR"]), word: z.string() }),
]);

export const resourceLimitsSchema = z.strictObject({
  cpus: z.number(),
  /** In bytes. */
  memory: z.number(),
  pids: z.number(),
  /** In bytes. Null selects the default, which applies only if the engine can enforce it. */
  disk: z.number().nullable(),
  /** The default disk limit in bytes, if the operator has lowered it. */
  defaultDisk: z.number().optional(),
});

export const resolvedSpecFormat = new StoredFormat(
  "resolved spec",
  z.strictObject({
    /** The capability that the session's host must have. */
    need: hostCapabilitySchema,
    commandPolicy: commandPolicySchema.nullable(),
    image: z.string(),
    /** The ENV, USER and WORKDIR instructions of `dockerfile_commands`. */
    imageSettings: z.array(imageSettingSchema),
    user: z.string().nullable(),
    cwd: z.string().nullable(),
    env: stringMapSchema,
    /** The variables of the cached stage: the environment's `env`, without the session's overrides. */
    stageEnv: stringMapSchema,
    limits: resourceLimitsSchema,
    setupNetworking: networkingFormat.schema,
    networking: networkingFormat.schema,
    /** The widest policy that a caller may set later: the environment's, or unrestricted without an environment. */
    networkingCeiling: networkingFormat.schema,
    directories: z.array(z.strictObject({ hostPath: z.string(), mountPath: z.string(), writable: z.boolean() })),
    /** Null if the plan has no cacheable step. */
    stage: stageSchema.nullable(),
    /** Equal for sessions that can use the same pooled sandbox. Null if the session cannot use a pool. */
    poolKey: z.string().nullable(),
    /** Whether the image's package registries are read before any command runs in the sandbox. */
    readsRegistries: z.boolean(),
    /** The values that are masked in step logs. */
    secrets: stringListSchema,
    /** The subset of `secrets` that are credentials. These are also masked in process output. */
    credentials: stringListSchema,
    /** Paths of mounted scripts with CRLF line endings, for the failure diagnosis. */
    crlfScripts: stringListSchema,
  }),
);
