import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { Berth } from "../../client/client.ts";
import { ApiError, getErrorMessage } from "../../core/errors.ts";
import { planSession } from "../../core/plan/session-plan.ts";
import { type CreateSessionInput, createSessionSchema } from "../../core/schemas/requests.ts";
import { validateInput } from "../../core/validation/validate.ts";
import { getAssetPath } from "../../platform/assets.ts";
import { getErrorField } from "../errors.ts";
import type { ProgressContext } from "../output/progress-context.ts";
import { type Project, scanProject } from "../project/scan.ts";
import { PLACEHOLDER_ID } from "../project/uploader.ts";
import type { SourceOptions } from "../spec/local-resources.ts";
import type { PreparedRequest } from "../spec/prepare-request.ts";
import { SpecFile } from "../spec/spec-file.ts";
import { getProjectDirectory } from "./find.ts";
import { inspectImage } from "./inspect-image.ts";
import { devContainerSchema } from "./schema.ts";
import { type DevContainerImage, mapDevContainer } from "./session-request.ts";
import type { LocalMachine } from "./variables.ts";

/** Used until the image has been inspected. */
const EMPTY_IMAGE: DevContainerImage = { user: "", env: {}, devcontainer_metadata: null };

/** The length of `devcontainerId` in the Dev Containers specification. */
const DEV_CONTAINER_ID_LENGTH = 52;

/** The devcontainer.json property behind each request field that only the server can validate. */
const PROPERTY_BY_REQUEST_FIELD: Record<string, string> = {
  "config.image": "image",
  "config.limits.cpus": "hostRequirements.cpus",
  "config.limits.memory": "hostRequirements.memory",
  "config.limits.disk": "hostRequirements.storage",
};

/** Rewrites an error about a request field so that it names the devcontainer.json property. */
function translateErrorField(error: unknown): unknown {
  const field = getErrorField(error) ?? "";
  const property = PROPERTY_BY_REQUEST_FIELD[field];
  return property ? new ApiError("invalid_request", getErrorMessage(error).replace(field, property), property) : error;
}

/**
 * Returns `body` without its disk limit if `error` says that no engine supports disk quotas. The sandbox's storage is
 * then unlimited, which satisfies `hostRequirements.storage`.
 */
function removeUnenforceableDiskLimit(body: CreateSessionInput, error: unknown): CreateSessionInput | undefined {
  if (!getErrorMessage(error).startsWith("config.limits.disk: cannot be enforced")) return undefined;
  return { ...body, config: { ...body.config, limits: { ...body.config?.limits, disk: undefined } } };
}

/** A devcontainer.json and its project directory. It gathers the inputs of `mapDevContainer`, which is pure. */
export class DevContainerFile {
  readonly #file: SpecFile;
  readonly #projectDirectory: string;
  readonly #options: SourceOptions;
  #project: Project | undefined;

  constructor(path: string, options: SourceOptions) {
    this.#file = new SpecFile(path);
    this.#projectDirectory = getProjectDirectory(path);
    this.#options = options;
  }

  /** Validates the file and builds the session request. Without `image`, the request omits the image's settings. */
  prepareRequest(image = EMPTY_IMAGE): PreparedRequest & { body: CreateSessionInput } {
    const file = this.#file;
    try {
      const probeScript = readFileSync(getAssetPath("cli/devcontainer/probe.sh"), "utf8");
      const devContainer = validateInput(devContainerSchema, file.value);
      const mapped = mapDevContainer(devContainer, image, this.#describeLocalMachine(), probeScript);
      const resource = { type: "artifact" as const, artifact_id: PLACEHOLDER_ID, mount_path: mapped.projectPath };
      const body = { ...mapped.body, resources: [resource] };
      const { plan } = planSession(validateInput(createSessionSchema, body), null, "");
      const project = this.#scanProjectOnce();
      return {
        body,
        plan,
        uploads: [{ resource, project, isShared: false }],
        notes: [...mapped.notes, ...project.notes],
        addErrorLocation: (error) => file.addErrorLocation(translateErrorField(error)),
        getFallbackBody: (error) => removeUnenforceableDiskLimit(body, error),
      };
    } catch (error) {
      throw file.addErrorLocation(error);
    }
  }

  /** Inspects the image on the server, and builds the session request with the image's settings. */
  async prepareRequestWithImage(berth: Berth, progress: ProgressContext): Promise<PreparedRequest> {
    const { config } = this.prepareRequest().body;
    return this.prepareRequest(await inspectImage(berth, config?.image, progress));
  }

  #describeLocalMachine(): LocalMachine {
    const pathHash = createHash("sha256").update(resolve(this.#file.path)).digest("hex");
    return {
      env: process.env,
      directory: this.#projectDirectory,
      directoryName: basename(this.#projectDirectory),
      devContainerId: pathHash.slice(0, DEV_CONTAINER_ID_LENGTH),
    };
  }

  #scanProjectOnce(): Project {
    try {
      this.#project ??= scanProject(this.#projectDirectory, this.#options.git);
      return this.#project;
    } catch (error) {
      throw new ApiError("invalid_request", `${this.#projectDirectory}: ${getErrorMessage(error)}`);
    }
  }
}
