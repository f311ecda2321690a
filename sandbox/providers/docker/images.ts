/** Finds and pulls images. */
import type Docker from "dockerode";
import { getImageRegistry, type RegistryCredentials } from "../../../core/config/credentials.ts";
import { SessionFailureError } from "../../../core/errors.ts";
import type { ImageInfo } from "../../../core/exec/context.ts";
import { ENV_NAME_PATTERN } from "../../../core/schemas/fields.ts";
import { readLines } from "../../streams.ts";
import { callDocker, DockerApiError, ignoreStatusCodes } from "./docker-api.ts";
import { DOCKER_LABEL, DOCKER_ROLE } from "./labels.ts";

/** Without a tag or digest, the engine would pull every tag of the repository. */
const addDefaultTag = (name: string) => (/[:@][^/]*$/.test(name) ? name : `${name}:latest`);

/** A pull that fails after it has begun still has status 200; only its progress stream reports the error. */
async function requestPull(
  docker: Docker,
  name: string,
  credentials: RegistryCredentials | null,
  signal: AbortSignal,
): Promise<void> {
  const errorMessage = await callDocker(async (abortSignal) => {
    const options = { fromImage: addDefaultTag(name), abortSignal };
    const progress = await (credentials
      ? docker.createImage({ ...credentials, serveraddress: getImageRegistry(name) }, options)
      : docker.createImage(options));
    let lastError: string | undefined;
    for await (const line of readLines(progress)) lastError = JSON.parse(line).error ?? lastError;
    return lastError;
  }, signal);
  if (errorMessage) throw new DockerApiError(500, errorMessage);
}

function buildImageInfo({ Id, Config, Size }: Docker.ImageInspectInfo): ImageInfo {
  const envEntries = (Config?.Env ?? []).map((assignment) => assignment.split(/=(.*)/s, 2));
  return {
    digest: Id,
    sizeBytes: Size,
    volumes: Object.keys(Config?.Volumes ?? {}),
    env: Object.fromEntries(
      envEntries.filter(([name = "", value]) => ENV_NAME_PATTERN.test(name) && value !== undefined),
    ),
    user: Config?.User ?? "",
    workdir: Config?.WorkingDir || "/",
    devcontainerMetadata: Config?.Labels?.["devcontainer.metadata"],
  };
}

/** Returns undefined if the engine has no such image, or if `name` is not a valid reference. */
export const inspectImage = (docker: Docker, name: string) =>
  callDocker(() => docker.getImage(name).inspect()).catch(ignoreStatusCodes(400, 404));

/** Finds an image on the engine. Never returns a cached stage, which belongs to one tenant. */
export async function findImage(docker: Docker, name: string): Promise<ImageInfo | undefined> {
  const image = await inspectImage(docker, name);
  return image && image.Config?.Labels?.[DOCKER_LABEL.role] !== DOCKER_ROLE.stage ? buildImageInfo(image) : undefined;
}

/** Pulls an image. Throws `SessionFailureError` with `image_unavailable` if the engine reports an error. */
export async function pullImage(
  docker: Docker,
  name: string,
  credentials: RegistryCredentials | null,
  signal: AbortSignal,
): Promise<ImageInfo> {
  try {
    await requestPull(docker, name, credentials, signal);
    return buildImageInfo(await callDocker(() => docker.getImage(name).inspect()));
  } catch (error) {
    if (!(error instanceof DockerApiError)) throw error;
    throw new SessionFailureError("image_unavailable", `could not pull ${name}: ${error.message}`);
  }
}
