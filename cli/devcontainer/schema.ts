/** The schemas of devcontainer.json and of an image's metadata label, including the properties that Berth rejects. */
import { z } from "zod";
import { byteSizeSchema, envNameSchema } from "../../core/schemas/fields.ts";
import { MAX_PORT } from "./forward-ports.ts";

/** The lifecycle hooks, in execution order. */
export const LIFECYCLE_HOOK_NAMES = [
  "onCreateCommand",
  "updateContentCommand",
  "postCreateCommand",
  "postStartCommand",
  "postAttachCommand",
] as const;

/** Accepted but ignored. They configure an editor, or a bind mount and an attach step that a session does not have. */
export const IGNORED_PROPERTIES = [
  "customizations",
  "extensions",
  "settings",
  "devPort",
  "portsAttributes",
  "otherPortsAttributes",
  "secrets",
  "codespaces",
  "shutdownAction",
  "updateRemoteUserUID",
  "waitFor",
  "overrideFeatureInstallOrder",
] as const;

/** Builds a zod shape in which each of `names` has the same schema. */
const buildUniformShape = <Name extends string, Schema>(names: readonly Name[], schema: Schema) =>
  Object.fromEntries(names.map((name) => [name, schema])) as Record<Name, Schema>;

/** Returns true for a falsy value, `{}` or `[]`. Templates often contain `"features": {}` and `"mounts": []`. */
export const isEmptyValue = (value: unknown) =>
  !value || (typeof value === "object" && Object.keys(value).length === 0);

/** Creates the schema of an unsupported property, which rejects any non-empty value with `cause`. */
const createUnsupportedSchema = (cause: string) => z.unknown().refine(isEmptyValue, cause).optional();

const commandSchema = z.union([z.string(), z.array(z.string())]);
const hookSchema = z.union([commandSchema, z.record(z.string(), commandSchema)], {
  error: "must be a string, an array of strings, or an object of those",
});

const INVALID_PORT_MESSAGE = "must be a port of the container itself, such as 3000";
const portSchema = z.union([z.number(), z.string()], { error: INVALID_PORT_MESSAGE }).transform((value, context) => {
  const port = Number(/^(?:(?:localhost|127\.0\.0\.1):)?(\d+)$/.exec(String(value))?.[1]);
  if (!(port >= 1 && port <= MAX_PORT)) context.addIssue({ code: "custom", message: INVALID_PORT_MESSAGE });
  return port;
});

const hostRequirementsShape = {
  cpus: z.int().min(1).nullish(),
  memory: byteSizeSchema.nullish(),
  storage: byteSizeSchema.nullish(),
};

/** The properties that both an image's label and a devcontainer.json can set. */
const settingsShape = {
  ...buildUniformShape(LIFECYCLE_HOOK_NAMES, hookSchema.nullish()),
  containerUser: z.string().nullish(),
  remoteUser: z.string().nullish(),
  containerEnv: z.record(envNameSchema, z.string()).nullish(),
  remoteEnv: z.record(envNameSchema, z.string().nullable()).nullish(),
  userEnvProbe: z.enum(["none", "interactiveShell", "loginShell", "loginInteractiveShell"]).nullish(),
  forwardPorts: z.array(portSchema).nullish(),
  hostRequirements: z.object(hostRequirementsShape).nullish(),
};

/** One entry of an image's `devcontainer.metadata` label. Unknown properties are allowed. */
export const labelEntrySchema = z.looseObject(settingsShape);

/** A devcontainer.json. */
export const devContainerSchema = z.strictObject({
  ...settingsShape,
  name: z.string().nullish(),
  image: z.string().nullish(),
  workspaceFolder: z.string().nullish(),
  workspaceMount: z.string().nullish(),
  hostRequirements: z
    .strictObject({
      ...hostRequirementsShape,
      gpu: z
        .unknown()
        .refine((gpu) => !gpu || gpu === "optional", "is not supported: a sandbox has no GPU")
        .optional(),
    })
    .nullish(),
  /** Has no effect: a sandbox's PID 1 always reaps orphaned processes. */
  init: z.boolean().nullish(),
  overrideCommand: z
    .literal(true, { error: "cannot be false: the image's command never runs. Start it in postAttachCommand." })
    .nullish(),
  ...buildUniformShape(IGNORED_PROPERTIES, z.unknown().optional()),
  features: createUnsupportedSchema(
    "is not supported. Use an image that includes them, or install the tools in onCreateCommand.",
  ),
  ...buildUniformShape(
    ["build", "dockerFile", "context"],
    createUnsupportedSchema(
      "is not supported: Berth does not build Dockerfiles. Build and push the image, and set image.",
    ),
  ),
  ...buildUniformShape(
    ["dockerComposeFile", "service", "runServices"],
    createUnsupportedSchema("is not supported: a session is one container, without Compose."),
  ),
  initializeCommand: createUnsupportedSchema(
    "is not allowed: it would run on this machine. Run it yourself first, and remove it from the file.",
  ),
  mounts: createUnsupportedSchema(
    "is not supported: a sandbox has no volumes, and only the project is uploaded from this machine.",
  ),
  appPort: createUnsupportedSchema("is not supported: a sandbox does not publish ports. Use forwardPorts."),
  ...buildUniformShape(
    ["runArgs", "privileged", "capAdd", "securityOpt"],
    createUnsupportedSchema("is not allowed: every sandbox has the same privileges and options."),
  ),
});

export type LifecycleHook = z.output<typeof hookSchema>;
/** One layer of settings: an entry of the image's label, or the file. */
export type DevContainerSettings = z.output<z.ZodObject<typeof settingsShape>>;
export type DevContainer = z.output<typeof devContainerSchema>;

/** Returns the value of `name` in the last layer that sets it. */
export const findLastSetting = <Name extends keyof DevContainerSettings>(layers: DevContainerSettings[], name: Name) =>
  layers.findLast((layer) => layer[name])?.[name];
