/** Creates and starts the gateway container. There is one for each engine and installation. */
import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import type Docker from "dockerode";
import { pack } from "tar-stream";
import { DisconnectedError, SessionFailureError } from "../../../core/errors.ts";
import { GATEWAY_VERSION } from "../../../core/protocols/gateway.ts";
import { getAssetPath } from "../../../platform/assets.ts";
import {
  createContainer,
  inspectContainer,
  removeContainer,
  removeContainerUnlessRunning,
  startContainer,
} from "./containers.ts";
import { callDocker } from "./docker-api.ts";
import { resolveGatewayImage } from "./gateway-image.ts";
import { DOCKER_LABEL, DOCKER_ROLE } from "./labels.ts";

/** Workers of other releases run the program by this name, so it is fixed. */
const PROGRAM_FILE_NAME = "berth-gateway.cjs";

/** Builds the command line that runs the gateway program inside the gateway container. */
export const buildGatewayArgv = (mode: "serve" | "relay" | "tunnel") => ["node", `/${PROGRAM_FILE_NAME}`, mode];

function buildGatewayOptions(installation: string, imageDigest: string): Docker.ContainerCreateOptions {
  return {
    Image: imageDigest,
    User: "0",
    Entrypoint: buildGatewayArgv("serve"),
    Cmd: [],
    StopSignal: "SIGKILL",
    Labels: {
      [DOCKER_LABEL.installation]: installation,
      [DOCKER_LABEL.role]: DOCKER_ROLE.gateway,
      [DOCKER_LABEL.gatewayVersion]: String(GATEWAY_VERSION),
    },
    HostConfig: {
      NetworkMode: "bridge",
      // Attaching an interface to a sandbox requires access to its network namespace through /proc.
      PidMode: "host",
      CapDrop: ["ALL"],
      // SETUID and SETGID are needed to start the filter as an unprivileged user.
      CapAdd: ["NET_ADMIN", "SYS_ADMIN", "SYS_PTRACE", "SETUID", "SETGID"],
      SecurityOpt: ["no-new-privileges", "apparmor=unconfined", "label=disable"],
      Sysctls: { "net.ipv4.ip_forward": "1", "net.ipv4.ip_unprivileged_port_start": "0" },
      LogConfig: { Type: "json-file", Config: { "max-size": "1m" } },
    },
  };
}

/** Copies this worker's gateway bundle into the container. The image contains only Node.js and the network tools. */
async function copyProgram(docker: Docker, containerId: string): Promise<void> {
  const archive = pack();
  archive.entry({ name: PROGRAM_FILE_NAME, mode: 0o444 }, await readFile(getAssetPath("gateway.cjs")));
  archive.finalize();
  const body = await buffer(archive);
  await callDocker((abortSignal) => docker.getContainer(containerId).putArchive(body, { path: "/", abortSignal }));
}

const hasOutdatedVersion = (gateway: Docker.ContainerInspectInfo) =>
  Number(gateway.Config.Labels[DOCKER_LABEL.gatewayVersion]) < GATEWAY_VERSION;

/**
 * Returns the ID of a running gateway container. It is safe for several workers to call this concurrently.
 *
 * A running gateway is replaced only for a lower `GATEWAY_VERSION`, never for its image; otherwise old and new workers
 * would keep replacing each other's during a rolling upgrade. If `image` is unusable, a stopped gateway is restarted
 * with the program that it already has, so that live sessions regain their network.
 */
export async function ensureGatewayRunning(docker: Docker, installation: string, image: string): Promise<string> {
  const name = `berth-gateway-${installation}`;
  const existing = await inspectContainer(docker, name);
  const compatible = existing && !hasOutdatedVersion(existing) ? existing : undefined;
  if (compatible?.State.Running) return compatible.Id;

  let imageDigest: string;
  try {
    imageDigest = await resolveGatewayImage(docker, installation, image);
  } catch (error) {
    if (!(error instanceof SessionFailureError) || compatible?.State.Status !== "exited") throw error;
    await startContainer(docker, compatible.Id);
    return compatible.Id;
  }

  if (existing && !compatible) await removeContainer(docker, existing.Id);
  if (compatible && compatible.Image !== imageDigest) await removeContainerUnlessRunning(docker, compatible.Id);
  await createContainer(docker, name, buildGatewayOptions(installation, imageDigest));
  // Another worker can have created the container first, from an image that cannot run this worker's program.
  const gateway = await inspectContainer(docker, name);
  if (gateway?.State.Running) return gateway.Id;
  if (gateway?.Image !== imageDigest) throw new DisconnectedError(`another worker is creating container ${name}`);
  await copyProgram(docker, gateway.Id);
  await startContainer(docker, gateway.Id);
  return gateway.Id;
}
