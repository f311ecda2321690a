/** Stored formats of a session's plan. Step inputs are also inputs of cache keys. */
import { z } from "zod";
import { PACKAGE_MANAGERS } from "../config/package-managers.ts";
import { storedCheckoutSchema, stringListSchema, stringMapSchema } from "./common.ts";
import { StoredFormat, type StoredValue } from "./format.ts";
import { storedStepSchema } from "./session.ts";
import { resolvedSpecFormat } from "./spec.ts";

export const registryCredentialsSchema = z.strictObject({ username: z.string(), password: z.string() });

/** The shell form or the exec form of a Dockerfile's RUN instruction. */
export const programSchema = z.union([
  z.strictObject({ script: z.string() }),
  z.strictObject({ argv: stringListSchema }),
]);

export const mountedFileSchema = z.strictObject({
  path: z.string(),
  mode: z.number(),
  /** In bytes. For an inline file this is an upper bound, because it counts the base64 padding. */
  size: z.number(),
  source: z.union([z.strictObject({ base64: z.string() }), z.strictObject({ fileId: z.string() })]),
});

export const repositorySchema = z.strictObject({
  path: z.string(),
  url: z.string(),
  checkout: storedCheckoutSchema.nullable(),
  token: z.string().nullable(),
});

export const userCommandSchema = z.strictObject({
  script: z.string(),
  cwd: z.string().nullable(),
  user: z.string().nullable(),
  env: stringMapSchema,
  idempotent: z.boolean(),
});

/** Each key is the name of an operation, and of the Temporal activity that runs it. */
const inputFormats = {
  resolveImage: new StoredFormat("resolveImage input", z.strictObject({ login: registryCredentialsSchema.nullable() })),
  createContainer: new StoredFormat("createContainer input", z.strictObject({})),
  trustCertificates: new StoredFormat("trustCertificates input", z.strictObject({ pem: z.string() })),
  runDockerfileLine: new StoredFormat(
    "runDockerfileLine input",
    z.strictObject({
      program: programSchema,
      /** The number of the spec's `imageSettings` that precede this instruction. */
      settings: z.number(),
    }),
  ),
  installPackages: new StoredFormat(
    "installPackages input",
    z.strictObject({ manager: z.enum(PACKAGE_MANAGERS), names: stringListSchema }),
  ),
  mountFile: new StoredFormat("mountFile input", mountedFileSchema),
  mountFiles: new StoredFormat("mountFiles input", z.strictObject({ files: z.array(mountedFileSchema) })),
  cloneRepository: new StoredFormat("cloneRepository input", repositorySchema),
  updateRepository: new StoredFormat(
    "updateRepository input",
    repositorySchema.extend({
      /** The mount paths of the other resources inside the repository, which the update preserves. */
      kept: stringListSchema,
    }),
  ),
  mountArtifact: new StoredFormat("mountArtifact input", z.strictObject({ path: z.string(), fileId: z.string() })),
  mountDirectory: new StoredFormat("mountDirectory input", z.strictObject({ path: z.string() })),
  runCommand: new StoredFormat(
    "runCommand input",
    userCommandSchema.extend({ timeoutSeconds: z.number(), retries: z.number() }),
  ),
  startService: new StoredFormat(
    "startService input",
    userCommandSchema.extend({
      restart: z.boolean(),
      readyCheck: z.strictObject({ script: z.string(), timeoutSeconds: z.number() }).nullable(),
    }),
  ),
  applyNetworkPolicy: new StoredFormat("applyNetworkPolicy input", z.strictObject({})),
  saveStage: new StoredFormat("saveStage input", z.strictObject({ isLast: z.boolean() })),
};

type InputsByOperation = { [Name in keyof typeof inputFormats]: StoredValue<(typeof inputFormats)[Name]> };

/** The format of each operation's input. The mapped type lets a generic operation name select the matching format. */
export const STEP_INPUT_FORMATS: { [Name in keyof InputsByOperation]: StoredFormat<InputsByOperation[Name]> } =
  inputFormats;

function createPlanEntrySchema<Name extends keyof InputsByOperation>(operation: Name) {
  const { id, kind, name } = storedStepSchema.shape;
  const input = STEP_INPUT_FORMATS[operation].schema;
  return z.strictObject({ id, kind, name, operation: z.literal(operation), input, stageKey: z.string().optional() });
}

const planEntrySchema = z.discriminatedUnion("operation", [
  createPlanEntrySchema("resolveImage"),
  createPlanEntrySchema("createContainer"),
  createPlanEntrySchema("trustCertificates"),
  createPlanEntrySchema("runDockerfileLine"),
  createPlanEntrySchema("installPackages"),
  createPlanEntrySchema("mountFile"),
  createPlanEntrySchema("mountFiles"),
  createPlanEntrySchema("cloneRepository"),
  createPlanEntrySchema("updateRepository"),
  createPlanEntrySchema("mountArtifact"),
  createPlanEntrySchema("mountDirectory"),
  createPlanEntrySchema("runCommand"),
  createPlanEntrySchema("startService"),
  createPlanEntrySchema("applyNetworkPolicy"),
  createPlanEntrySchema("saveStage"),
]);

/** A spec with all of its steps, as a pool stores it. A session stores its spec and each step's input separately. */
export const planFormat = new StoredFormat(
  "plan",
  z.strictObject({ spec: resolvedSpecFormat.schema, plan: z.array(planEntrySchema) }),
);
