/** Direct Docker API calls, for the peers and for clean-up. */
import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { removeContainer } from "../sandbox/providers/docker/containers.ts";
import { createDockerClient } from "../sandbox/providers/docker/docker-api.ts";

export const docker = createDockerClient();

/** Labels every container and image that a peer creates in this run. */
export const PEER_LABEL = { name: "berth.bench", value: randomUUID() };
export const PEER_LABELS = { [PEER_LABEL.name]: PEER_LABEL.value };
export const PEER_FILTER = `${PEER_LABEL.name}=${PEER_LABEL.value}`;

/** Runs a command and returns its output. Like Berth's `exec`, it waits for the end of the output and the exit code. */
export async function execInContainer(containerId: string, Cmd: string[]): Promise<string> {
  const exec = await docker.getContainer(containerId).exec({ Cmd, AttachStdout: true, AttachStderr: true });
  const [stream, sink] = [await exec.start({}), new PassThrough()];
  docker.modem.demuxStream(stream, sink, sink);
  const [output] = await Promise.all([text(sink), finished(stream, { writable: false }).then(() => sink.end())]);
  const { ExitCode } = await exec.inspect();
  if (ExitCode !== 0) throw new Error(`${Cmd.join(" ")} exited with ${ExitCode}: ${output}`);
  return output.trim();
}

export const listContainersWithLabels = (...label: string[]) =>
  docker.listContainers({ all: true, filters: { label } });

/** Removes the containers and then the images that have this label. */
export async function removeLabelledObjects(label: string): Promise<void> {
  await Promise.all((await listContainersWithLabels(label)).map(({ Id }) => removeContainer(docker, Id)));
  // The list omits parent images, so repeat until it is empty.
  for (;;) {
    const images = await docker.listImages({ filters: { label: [label] } });
    if (images.length === 0) return;
    await docker.getImage(images[0]?.Id ?? "").remove({ force: true });
  }
}
