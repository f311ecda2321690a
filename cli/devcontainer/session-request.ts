/** Converts a dev container to a session request. It does no I/O. */
import { createValidationError } from "../../core/errors.ts";
import { isPathWithin } from "../../core/exec/paths.ts";
import { DEFAULT } from "../../core/limits.ts";
import { configSchema } from "../../core/schemas/config.ts";
import { absolutePathSchema, mountPathSchema, userSchema } from "../../core/schemas/fields.ts";
import type { CreateSessionInput } from "../../core/schemas/requests.ts";
import type { SessionImage } from "../../core/schemas/responses/sessions.ts";
import { buildDevContainerEnv } from "./environment.ts";
import { FORWARD_PORTS_METADATA_KEY } from "./forward-ports.ts";
import { parseMetadataLabel } from "./metadata-label.ts";
import { type DevContainer, type DevContainerSettings, findLastSetting, IGNORED_PROPERTIES } from "./schema.ts";
import { buildChownStep, buildHookSteps, buildProbeSteps } from "./steps.ts";
import { validateField } from "./validate-field.ts";
import { type LocalMachine, VariableExpander } from "./variables.ts";

const MAX_TITLE_LENGTH = 500;
/** Matches the root user, with an optional group. An image without a user also runs as root. */
const ROOT_USER_PATTERN = /^(|0|root)(:|$)/;

export type DevContainerImage = Pick<SessionImage, "user" | "env" | "devcontainer_metadata">;

export interface MappedDevContainer {
  /** The request, without the resource that mounts the project. */
  body: CreateSessionInput;
  /** The project's mount path in the sandbox. */
  projectPath: string;
  /** Warnings about settings that are ignored or will not work. */
  notes: string[];
}

/** Returns the project's mount path. `workspaceMount` is supported only for mounting the project at another path. */
function getProjectPath({ workspaceMount }: DevContainer, expander: VariableExpander, local: LocalMachine): string {
  if (!workspaceMount) return `/workspaces/${local.directoryName}`;
  const options = Object.fromEntries(workspaceMount.split(",").map((option) => option.trim().split(/=(.*)/s, 2)));
  const source = options.source ?? options.src;
  const target = options.target ?? options.destination ?? options.dst;
  const expandPath = (text = "") => expander.expandVariables(text, "workspaceMount").replace(/(?<=.)\/\.?$/, "");
  if (expandPath(source) !== local.directory || !target || "readonly" in options || "ro" in options)
    throw createValidationError("workspaceMount", `must be a writable mount of \${localWorkspaceFolder} with a target`);
  return validateField(mountPathSchema, expandPath(target), "workspaceMount");
}

/** Returns the project's mount path and the working directory, and sets `expander.workspaceFolder` to the latter. */
function resolveWorkspacePaths(file: DevContainer, expander: VariableExpander, local: LocalMachine) {
  const field = "workspaceFolder";
  const workspaceFolder =
    file[field] && validateField(absolutePathSchema, expander.expandVariables(file[field], field), field);
  // `workspaceMount` may refer to `${containerWorkspaceFolder}`, whose default depends on `workspaceMount`.
  expander.workspaceFolder = workspaceFolder || "";
  const projectPath = getProjectPath(file, expander, local);
  expander.workspaceFolder ||= projectPath;
  return { projectPath, cwd: expander.workspaceFolder };
}

/** Converts `hostRequirements` to limits. A requirement is a minimum, so it can only raise a default limit. */
function buildLimits(layers: DevContainerSettings[]) {
  function findRaisedLimit(name: "cpus" | "memory" | "storage", defaultLimit: number): number | undefined {
    const maxRequirement = Math.max(...layers.map(({ hostRequirements }) => hostRequirements?.[name] ?? 0));
    return maxRequirement > defaultLimit ? maxRequirement : undefined;
  }
  return {
    cpus: findRaisedLimit("cpus", DEFAULT.cpus),
    memory: findRaisedLimit("memory", DEFAULT.memoryBytes),
    disk: findRaisedLimit("storage", DEFAULT.diskBytes),
  };
}

function buildTitle({ name }: DevContainer, expander: VariableExpander, local: LocalMachine): string | undefined {
  const title = expander
    .expandVariables(name ?? "", "name")
    .replace(/\p{Cc}/gu, " ")
    .trim();
  return (title || local.directoryName).slice(0, MAX_TITLE_LENGTH) || undefined;
}

/**
 * Merges `file` over the settings in the label of `image`, and builds the request. `probeScript` is the text of
 * probe.sh.
 */
export function mapDevContainer(
  file: DevContainer,
  image: DevContainerImage,
  local: LocalMachine,
  probeScript: string,
): MappedDevContainer {
  if (!file.image) throw createValidationError("image", "is required");
  const { entries: labelEntries, unsupportedProperties } = parseMetadataLabel(image.devcontainer_metadata);
  const layers = [...labelEntries, file];
  const expander = new VariableExpander(local, file);
  const { projectPath, cwd } = resolveWorkspacePaths(file, expander, local);

  const userField = findLastSetting(layers, "remoteUser") ? "remoteUser" : "containerUser";
  const userName = expander.expandVariables(findLastSetting(layers, userField) ?? "", userField);
  const projectOwner = userName || image.user;
  const isRoot = ROOT_USER_PATTERN.test(projectOwner);
  const { containerEnv, protectedNames, env, dockerfileCommands } = buildDevContainerEnv(layers, image.env, expander);
  const hookSteps = buildHookSteps(layers, expander, containerEnv);
  const ports = [...new Set(layers.flatMap(({ forwardPorts }) => forwardPorts ?? []))];
  const title = buildTitle(file, expander, local);

  const ignoredProperties = IGNORED_PROPERTIES.filter((name) => name in file);
  const notes = [
    ignoredProperties.length > 0 && `Ignored editor-only properties: ${ignoredProperties.join(", ")}.`,
    unsupportedProperties.length > 0 &&
      `The image's label requests ${unsupportedProperties.join(", ")}, which a sandbox does not support.`,
    expander.withheldNames.size > 0 &&
      `The image's label requests the local variables ${[...expander.withheldNames].join(", ")}; it receives only those that the file also references.`,
    !isPathWithin(projectPath, cwd) &&
      `The project is mounted at ${projectPath}, and workspaceFolder is outside it; set workspaceMount to move it.`,
    !isRoot &&
      hookSteps.some(({ command }) => /\bsudo\s/.test(command)) &&
      'sudo does not work in a sandbox; set "remoteUser": "root" instead.',
  ].filter((note) => note !== false);

  const config = {
    image: validateField(configSchema.shape.image, expander.expandVariables(file.image, "image"), "image"),
    user: userName ? validateField(userSchema, userName, userField) : undefined,
    cwd,
    env,
    dockerfile_commands: dockerfileCommands,
    limits: buildLimits(layers),
    setup_commands: [
      ...(isRoot ? [] : [buildChownStep(projectPath, projectOwner)]),
      ...buildProbeSteps(layers, probeScript, protectedNames),
      ...hookSteps,
    ],
  };
  const metadata = ports.length > 0 ? { [FORWARD_PORTS_METADATA_KEY]: ports.join(" ") } : undefined;
  return { body: { title, config, metadata }, projectPath, notes };
}
