import type Docker from "dockerode";
import { DisconnectedError, SessionFailureError } from "../../../core/errors.ts";
import { createContainer, removeContainer, startContainer } from "./containers.ts";
import { callDocker } from "./docker-api.ts";
import { findImage, pullImage } from "./images.ts";
import { DOCKER_LABEL, DOCKER_ROLE } from "./labels.ts";

/** The Node.js major version that the gateway bundle targets in scripts/bundle.ts. */
const MIN_NODE_VERSION = 26;
/** A process that a signal killed exits with 128 plus the signal's number. */
const MIN_SIGNAL_EXIT_CODE = 128;

/**
 * Returns the digest of `image`, which it pulls if necessary. Throws `SessionFailureError` if the image is unavailable
 * or its Node.js is too old for the gateway program.
 */
export async function resolveGatewayImage(docker: Docker, installation: string, image: string): Promise<string> {
  const { digest } =
    (await findImage(docker, image)) ?? (await pullImage(docker, image, null, new AbortController().signal));
  const nodeVersion = await readNodeMajorVersion(docker, installation, digest);
  if (nodeVersion >= MIN_NODE_VERSION) return digest;
  throw new SessionFailureError(
    "image_unavailable",
    `${image} has Node.js ${nodeVersion}, but the gateway requires Node.js ${MIN_NODE_VERSION} or later; ` +
      "run berth setup on the engine's machine, or rebuild the image from deploy/images",
  );
}

/** Runs a container that exits with its Node.js major version as the exit code. */
async function readNodeMajorVersion(docker: Docker, installation: string, digest: string): Promise<number> {
  // The name is deterministic, so that the next call removes a container that a crashed worker left behind.
  const name = `berth-probe-${installation}-${digest.slice(-12)}`;
  await createContainer(docker, name, {
    Image: digest,
    Entrypoint: ["node", "--eval", "process.exit(parseInt(process.versions.node))"],
    Cmd: [],
    NetworkDisabled: true,
    Labels: { [DOCKER_LABEL.installation]: installation, [DOCKER_LABEL.role]: DOCKER_ROLE.probe },
    HostConfig: { NetworkMode: "none", CapDrop: ["ALL"] },
  });
  try {
    await startContainer(docker, name);
    const { StatusCode } = await callDocker<{ StatusCode: number }>((abortSignal) =>
      docker.getContainer(name).wait({ abortSignal }),
    );
    // Another worker that runs the same check can have killed the container, or replaced it with one that has not
    // started, whose exit code is 0.
    if (StatusCode === 0 || StatusCode >= MIN_SIGNAL_EXIT_CODE)
      throw new DisconnectedError(`container ${name} was killed or replaced (exit code ${StatusCode})`);
    return StatusCode;
  } finally {
    await removeContainer(docker, name);
  }
}
