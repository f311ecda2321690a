import type Docker from "dockerode";
import pLimit, { type LimitFunction } from "p-limit";
import type { RegistryCredentials } from "../../../core/config/credentials.ts";
import { DisconnectedError, SandboxLostError, SessionFailureError } from "../../../core/errors.ts";
import { MiB } from "../../../core/limits.ts";
import type { DenialReport, PolicyUpdate } from "../../../core/protocols/gateway.ts";
import { hasDiskFullMessage } from "../../../core/session/failure-diagnosis.ts";
import type { Settings } from "../../../platform/config/settings.ts";
import {
  type ContainerInstance,
  deriveHostId,
  type HostInfo,
  type ProcessStreams,
  type SandboxInspection,
  type SandboxProvider,
  type SandboxRequest,
  type SpawnOptions,
  type StageImageStore,
} from "../../provider.ts";
import { readLines } from "../../streams.ts";
import { buildContainerOptions } from "./container-options.ts";
import {
  createContainer,
  inspectContainer,
  removeContainer,
  removeContainerUnlessRunning,
  startContainer,
} from "./containers.ts";
import { callDocker, createDockerClient, DockerApiError, ignoreStatusCodes } from "./docker-api.ts";
import { type EngineInfo, readEngineInfo } from "./engine-info.ts";
import { attachInitialShell, spawnInContainer } from "./exec.ts";
import { GatewayClient } from "./gateway-client.ts";
import { assertMountsAreStable } from "./host-mounts.ts";
import { findImage, pullImage } from "./images.ts";
import { buildLabelFilter, DOCKER_LABEL, DOCKER_ROLE } from "./labels.ts";
import { DockerStageImageStore } from "./stage-images.ts";

/** Determines a host's default capacity. Sandboxes are mostly idle, so memory is heavily overcommitted. */
const MEMORY_BYTES_PER_SANDBOX = 64 * MiB;

const formatContainerName = (sandboxId: string) => `berth-${sandboxId}`;

function createStartFailure({ message }: DockerApiError): SessionFailureError {
  if (/"\/bin\/sh".*no such file/.test(message))
    return new SessionFailureError("container_failed", "the image has no /bin/sh");
  const code = hasDiskFullMessage(message) ? "disk_full" : "container_failed";
  return new SessionFailureError(code, `Docker engine error: ${message}`);
}

/** Runs each sandbox as a container on one Docker engine. */
export class DockerProvider implements SandboxProvider {
  readonly stages: StageImageStore;
  readonly #docker = createDockerClient();
  readonly #settings: Settings;
  readonly #installation: string;
  readonly #sandboxLabelFilter: string[];
  readonly #gateway: GatewayClient;
  /** Each entry is kept until `takeInitialShell` returns it or the shell exits. */
  readonly #initialShellsByContainerId = new Map<string, ProcessStreams>();
  #limitConcurrentStarts: LimitFunction | undefined;
  #engineInfo: EngineInfo | undefined;

  constructor(settings: Settings, installation: string) {
    this.#settings = settings;
    this.#installation = installation;
    this.#sandboxLabelFilter = buildLabelFilter(installation, DOCKER_ROLE.sandbox);
    this.#gateway = new GatewayClient(this.#docker, settings, installation);
    this.stages = new DockerStageImageStore(this.#docker, installation);
  }

  async describeHost(): Promise<HostInfo> {
    const engine = await this.#getEngineInfo();
    return {
      // Before Docker 23, engines on one machine share an ID by default, but never a root directory.
      id: deriveHostId(engine.ID, engine.DockerRootDir),
      name: engine.Name,
      capacity: this.#settings.BERTH_MAX_SANDBOXES ?? Math.floor(engine.MemTotal / MEMORY_BYTES_PER_SANDBOX),
      capabilities: engine.supportsDiskQuota ? ["docker", "docker+disk"] : ["docker"],
    };
  }

  async ping(): Promise<void> {
    await callDocker(() => this.#docker.ping());
  }

  findImage(name: string) {
    return findImage(this.#docker, name);
  }

  pullImage(name: string, credentials: RegistryCredentials | null, signal: AbortSignal) {
    return pullImage(this.#docker, name, credentials, signal);
  }

  async create(request: SandboxRequest): Promise<ContainerInstance> {
    let shell: ProcessStreams | undefined;
    const attachShell = async (containerName: string) => {
      shell = await attachInitialShell(this.#docker, containerName);
    };
    try {
      const { NCPU } = await this.#getEngineInfo();
      // Higher concurrency only increases the latency of each start.
      this.#limitConcurrentStarts ??= pLimit(NCPU + 1);
      const instance = await this.#limitConcurrentStarts(() => this.#createAndStartContainer(request, attachShell));
      if (shell) this.#initialShellsByContainerId.set(instance.containerId, shell);
      shell?.stdout.once("finish", () => this.#initialShellsByContainerId.delete(instance.containerId));
      return instance;
    } catch (error) {
      shell?.close();
      throw error;
    }
  }

  takeInitialShell(containerId: string): ProcessStreams | undefined {
    const shell = this.#initialShellsByContainerId.get(containerId);
    this.#initialShellsByContainerId.delete(containerId);
    return shell?.stdin.destroyed ? undefined : shell;
  }

  async inspect(sandboxId: string): Promise<SandboxInspection> {
    const container = await inspectContainer(this.#docker, formatContainerName(sandboxId));
    if (!container?.State.Running) return { state: container ? "stopped" : "absent" };
    return {
      state: "running",
      instance: { containerId: container.Id, startedAt: container.State.StartedAt, pid: container.State.Pid },
    };
  }

  resolvePath(_containerId: string, path: string): string {
    return path;
  }

  spawn(containerId: string, user: string, argv: string[], options?: SpawnOptions) {
    return spawnInContainer(this.#docker, containerId, user, argv, options);
  }

  connect(instance: ContainerInstance, port: number) {
    return this.#gateway.openTunnel(instance, port);
  }

  applyNetworkPolicies(readUpdates: () => Promise<PolicyUpdate[]>): Promise<void> {
    return this.#gateway.applyPolicies(readUpdates);
  }

  collectDenials(recordDenials: (reports: DenialReport[]) => Promise<void>): Promise<void> {
    return this.#gateway.collectDenials(recordDenials);
  }

  async remove(sandboxId: string): Promise<void> {
    await removeContainer(this.#docker, formatContainerName(sandboxId));
    this.#gateway.deleteSandboxState(sandboxId);
  }

  async list() {
    const containers = await this.#listSandboxContainers();
    return containers.map(({ Id, Labels, State }) => ({
      sandboxId: Labels[DOCKER_LABEL.sandbox] ?? Id,
      containerId: Id,
      running: State === "running" || State === "paused",
    }));
  }

  async removeOrphanedContainer(containerId: string): Promise<void> {
    await removeContainer(this.#docker, containerId);
  }

  async removeOrphanedVolumes(isSandboxLive: (sandboxId: string) => Promise<boolean>): Promise<void> {
    const filters = { label: this.#sandboxLabelFilter, dangling: ["true"] };
    const { Volumes } = await callDocker((abortSignal) => this.#docker.listVolumes({ filters, abortSignal }));
    for (const { Name, Labels } of Volumes ?? []) {
      if (await isSandboxLive(Labels[DOCKER_LABEL.sandbox] ?? "")) continue;
      await callDocker(() => this.#docker.getVolume(Name).remove()).catch(ignoreStatusCodes(404, 409));
    }
  }

  async watch(signal: AbortSignal): Promise<AsyncIterable<string>> {
    const filters = {
      type: ["container" as const],
      label: this.#sandboxLabelFilter,
      event: ["start", "die", "destroy"],
    };
    const events = await callDocker((abortSignal) => this.#docker.getEvents({ filters, abortSignal }), signal);
    const lines = readLines(events);
    return (async function* () {
      for await (const line of lines) yield String(JSON.parse(line).Actor.Attributes[DOCKER_LABEL.sandbox]);
    })();
  }

  /** Calls `onCreated` before the start, and only if this call created the container. */
  async #createAndStartContainer(
    request: SandboxRequest,
    onCreated: (containerName: string) => Promise<void>,
  ): Promise<ContainerInstance> {
    const name = formatContainerName(request.sandboxId);
    const options = await this.#buildCreateOptions(request);
    try {
      const isNew = await createContainer(this.#docker, name, options);
      const existing = isNew ? undefined : await inspectContainer(this.#docker, name);
      if (!isNew && !existing) throw new DisconnectedError(`another attempt is still creating container ${name}`);
      if (isNew || existing?.State.Status === "created") {
        if (request.directories.length > 0) await this.#checkMounts(request.sandboxId);
        if (isNew) await onCreated(name);
        await startContainer(this.#docker, name);
      }
    } catch (error) {
      throw error instanceof DockerApiError ? createStartFailure(error) : error;
    }
    const inspection = await this.inspect(request.sandboxId);
    if (inspection.state === "running") return inspection.instance;
    throw new SandboxLostError(inspection.state === "absent" ? "sandbox_vanished" : "sandbox_stopped");
  }

  /** Builds the options for a container of the request's cached stage, or of its image if it has none. */
  async #buildCreateOptions(request: SandboxRequest): Promise<Docker.ContainerCreateOptions> {
    const { stageImage, image } = request;
    const sizeBytes = stageImage ? await this.stages.getSizeBytes(stageImage) : image.sizeBytes;
    if (sizeBytes === undefined) {
      const message = `the cached stage ${stageImage} was removed from the engine; recreate the sandbox`;
      throw new SessionFailureError("image_unavailable", message);
    }
    return buildContainerOptions(
      { ...request, image: { ...image, digest: stageImage ?? image.digest, sizeBytes } },
      { installation: this.#installation, engine: await this.#getEngineInfo(), runtime: this.#settings.BERTH_RUNTIME },
    );
  }

  #listSandboxContainers() {
    const filters = { label: this.#sandboxLabelFilter };
    return callDocker((abortSignal) => this.#docker.listContainers({ all: true, filters, abortSignal }));
  }

  /** Removes the container if its mounts are rejected, because it would make other sessions fail the same check. */
  async #checkMounts(sandboxId: string): Promise<void> {
    const containers = await this.#listSandboxContainers();
    const container = containers.find(({ Labels }) => Labels[DOCKER_LABEL.sandbox] === sandboxId);
    if (!container) throw new SandboxLostError("sandbox_vanished");
    if (container.State !== "created") return;
    const otherContainers = containers.filter((other) => other !== container);
    await assertMountsAreStable(container, otherContainers).catch(async (error) => {
      await removeContainerUnlessRunning(this.#docker, container.Id);
      throw error;
    });
  }

  async #getEngineInfo(): Promise<EngineInfo> {
    this.#engineInfo ??= await readEngineInfo(this.#docker, this.#settings.BERTH_GATEWAY_IMAGE);
    return this.#engineInfo;
  }
}
