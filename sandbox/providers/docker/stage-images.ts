import type Docker from "dockerode";
import { SessionFailureError } from "../../../core/errors.ts";
import { hasDiskFullMessage } from "../../../core/session/failure-diagnosis.ts";
import type { StageImageStore } from "../../provider.ts";
import { callDocker, DockerApiError, ignoreStatusCodes } from "./docker-api.ts";
import { inspectImage } from "./images.ts";
import { buildLabelFilter, DOCKER_LABEL, DOCKER_ROLE } from "./labels.ts";

/** Stores cached stages as untagged images, which it creates by committing containers. */
export class DockerStageImageStore implements StageImageStore {
  readonly #docker: Docker;
  readonly #installation: string;

  constructor(docker: Docker, installation: string) {
    this.#docker = docker;
    this.#installation = installation;
  }

  async save(containerId: string, buildId: string, signal: AbortSignal): Promise<string> {
    // An image inherits its container's labels. Unless they are overridden, any container of it looks like a sandbox.
    const Labels = {
      [DOCKER_LABEL.role]: DOCKER_ROLE.stage,
      [DOCKER_LABEL.build]: buildId,
      [DOCKER_LABEL.session]: "",
      [DOCKER_LABEL.sandbox]: "",
    };
    // `pause` is off, because an engine restart during the commit would leave the container paused.
    const buildRequest = (abortSignal: AbortSignal) => ({
      _query: { container: containerId, pause: false },
      _body: { Labels },
      abortSignal,
    });
    try {
      const { Id } = await callDocker<{ Id: string }>(
        (abortSignal) => this.#docker.getContainer(containerId).commit(buildRequest(abortSignal)),
        signal,
      );
      return Id;
    } catch (error) {
      throw error instanceof DockerApiError && hasDiskFullMessage(error.message)
        ? new SessionFailureError("disk_full", `Docker engine error: ${error.message}`)
        : error;
    }
  }

  async getSizeBytes(digest: string): Promise<number | undefined> {
    return (await inspectImage(this.#docker, digest))?.Size;
  }

  /** Lists the largest images first, so that an image precedes its parent, which cannot be removed before it. */
  async list() {
    const filters = { label: buildLabelFilter(this.#installation, DOCKER_ROLE.stage) };
    const images = await callDocker((abortSignal) => this.#docker.listImages({ all: true, filters, abortSignal }));
    return images
      .toSorted((a, b) => b.Size - a.Size)
      .map(({ Id, Labels }) => ({ digest: Id, buildId: Labels[DOCKER_LABEL.build] ?? "" }));
  }

  async remove(digest: string): Promise<void> {
    await callDocker(() => this.#docker.getImage(digest).remove({ noprune: true })).catch(ignoreStatusCodes(404, 409));
  }
}
