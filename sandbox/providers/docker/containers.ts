/** Idempotent container operations. `name` is a container's name or ID. */
import type Docker from "dockerode";
import pRetry from "p-retry";
import { DisconnectedError } from "../../../core/errors.ts";
import { callDocker, DOCKER_CALL_TIMEOUT_MS, ignoreStatusCodes, matchesDockerError } from "./docker-api.ts";

/** Returns undefined if the container does not exist. */
export function inspectContainer(docker: Docker, name: string): Promise<Docker.ContainerInspectInfo | undefined> {
  return callDocker((abortSignal) => docker.getContainer(name).inspect({ abortSignal })).catch(ignoreStatusCodes(404));
}

/** Creates a container. Returns false if `name` is already in use. */
export async function createContainer(
  docker: Docker,
  name: string,
  options: Docker.ContainerCreateOptions,
): Promise<boolean> {
  // Without `_query` and `_body`, dockerode would also copy the options into the URL.
  const buildRequest = (abortSignal: AbortSignal) => ({ _query: { name }, _body: options, abortSignal });
  const container = await callDocker((abortSignal) => docker.createContainer(buildRequest(abortSignal))).catch(
    ignoreStatusCodes(409),
  );
  return container !== undefined;
}

/**
 * Starts a container, unless it is running. A container whose earlier start was interrupted by an engine restart can
 * never start, so it is removed and `DisconnectedError` is thrown; the next attempt creates a new one.
 */
export async function startContainer(docker: Docker, name: string): Promise<void> {
  try {
    await callDocker((abortSignal) => docker.getContainer(name).start({ abortSignal })).catch(ignoreStatusCodes(304));
  } catch (error) {
    if (!matchesDockerError(error, /already (in use|exists)|shim: mkdir .*file exists/)) throw error;
    await removeContainerUnlessRunning(docker, name);
    throw new DisconnectedError(`the Docker engine was interrupted while it started container ${name}`);
  }
}

/** Removes a container and its anonymous volumes, unless a concurrent attempt has started it. */
export async function removeContainerUnlessRunning(docker: Docker, name: string): Promise<void> {
  await callDocker((abortSignal) => docker.getContainer(name).remove({ v: true, abortSignal })).catch(
    ignoreStatusCodes(404, 409),
  );
}

/**
 * Kills and removes a container and its anonymous volumes. If another caller is removing it, this polls instead of
 * using the engine's wait endpoint, whose response a broken connection would delay.
 */
export async function removeContainer(docker: Docker, name: string): Promise<void> {
  const container = docker.getContainer(name);
  await pRetry(() => callDocker((abortSignal) => container.remove({ force: true, v: true, abortSignal })), {
    shouldRetry: ({ error }) => matchesDockerError(error, /already in progress/),
    retries: Number.POSITIVE_INFINITY,
    maxRetryTime: DOCKER_CALL_TIMEOUT_MS,
    minTimeout: 100,
    factor: 1,
  }).catch(ignoreStatusCodes(404));
}
