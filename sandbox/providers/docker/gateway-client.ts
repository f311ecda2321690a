import { once } from "node:events";
import type Docker from "dockerode";
import { SessionFailureError } from "../../../core/errors.ts";
import type { DenialReport, PolicyUpdate } from "../../../core/protocols/gateway.ts";
import type { Settings } from "../../../platform/config/settings.ts";
import { resolveServiceAddresses } from "../../../platform/network/service-endpoints.ts";
import type { ContainerInstance, ProcessStreams } from "../../provider.ts";
import { loadShellScript } from "../../shell-scripts.ts";
import { spawnInContainer } from "./exec.ts";
import { GatewayConnection } from "./gateway-connection.ts";
import { buildGatewayArgv, ensureGatewayRunning } from "./gateway-container.ts";

const RECONFIGURE_INTERVAL_MS = 30_000;
/** How long an unusable gateway image's error is cached, so that a failed pull or check is not repeated at once. */
const IMAGE_ERROR_TTL_MS = 10_000;

/** The client's state for one connection. It is discarded when the gateway restarts, as the gateway's own state is. */
interface ConnectedGateway {
  containerId: string;
  connection: GatewayConnection;
  configuredAt: number;
  appliedGenerationBySandboxId: Map<string, number>;
  lastDenialSequence: number;
}

/** A worker's client for its engine's gateway. Each call starts the gateway and connects to it if necessary. */
export class GatewayClient {
  readonly #docker: Docker;
  readonly #settings: Settings;
  readonly #installation: string;
  #gateway: Promise<ConnectedGateway> | undefined;
  #lastConnectAttemptAt = 0;

  constructor(docker: Docker, settings: Settings, installation: string) {
    this.#docker = docker;
    this.#settings = settings;
    this.#installation = installation;
  }

  /** Sends each update that is newer than the last one applied. Attempts all of them, and throws the first error. */
  async applyPolicies(readUpdates: () => Promise<PolicyUpdate[]>): Promise<void> {
    const gateway = await this.#getGateway();
    if (Date.now() - gateway.configuredAt > RECONFIGURE_INTERVAL_MS) await this.#sendConfiguration(gateway);
    const errors: unknown[] = [];
    for (const update of await readUpdates()) {
      if (update.generation <= (gateway.appliedGenerationBySandboxId.get(update.sandboxId) ?? -1)) continue;
      await gateway.connection.sendCommand({ type: "policy", ...update }).then(
        () => gateway.appliedGenerationBySandboxId.set(update.sandboxId, update.generation),
        (error) => errors.push(error),
      );
    }
    if (errors.length > 0) throw errors[0];
  }

  /** Passes new denials to `recordDenials`. If it throws, the next call passes them again. */
  async collectDenials(recordDenials: (reports: DenialReport[]) => Promise<void>): Promise<void> {
    const gateway = await this.#getGateway();
    const after = gateway.lastDenialSequence;
    const { denials = [] } = await gateway.connection.sendCommand({ type: "denials", after });
    await recordDenials(denials);
    gateway.lastDenialSequence = denials.reduce(
      (max, { sequence }) => Math.max(max, sequence),
      gateway.lastDenialSequence,
    );
  }

  /**
   * Connects to `port` on a sandbox's loopback interface. Returns undefined if nothing listens there. The gateway enters
   * the sandbox's network namespace, so this requires no program in the sandbox's image.
   */
  async openTunnel({ containerId, pid }: ContainerInstance, port: number): Promise<ProcessStreams | undefined> {
    const gateway = await this.#getGateway();
    const enterNetworkArgv = ["/bin/sh", "-c", loadShellScript("enter-network"), "berth", String(pid), containerId];
    const argv = [...enterNetworkArgv, ...buildGatewayArgv("tunnel"), String(port)];
    const streams = await this.#spawnInGateway(gateway.containerId, argv);
    const [stderr] = await Promise.race([once(streams.stderr, "data"), once(streams.stderr, "end")]);
    if (String(stderr) === "+") return streams;
    streams.close();
    if (stderr) throw new Error(`the gateway could not open a tunnel to port ${port}: ${stderr}`);
    return undefined;
  }

  /** Deletes the client's state for a sandbox that was removed. */
  deleteSandboxState(sandboxId: string): void {
    this.#gateway?.then((gateway) => gateway.appliedGenerationBySandboxId.delete(sandboxId)).catch(() => {});
  }

  /** Closes the streams when the gateway exits. The engine does not, for a container in the host's pid namespace. */
  async #spawnInGateway(containerId: string, argv: string[]): Promise<ProcessStreams> {
    const streams = await spawnInContainer(this.#docker, containerId, "0", argv);
    const waitController = new AbortController();
    streams.stdout.on("finish", () => waitController.abort());
    const closeStreams = () => streams.close();
    const container = this.#docker.getContainer(containerId);
    container.wait({ abortSignal: waitController.signal }).then(closeStreams, closeStreams);
    return streams;
  }

  async #getGateway(): Promise<ConnectedGateway> {
    const cached = this.#gateway;
    const gateway = await cached?.catch((error) => {
      const isErrorFresh = Date.now() - this.#lastConnectAttemptAt < IMAGE_ERROR_TTL_MS;
      if (error instanceof SessionFailureError && isErrorFresh) throw error;
    });
    if (gateway && !gateway.connection.isClosed) return gateway;
    // A concurrent call may have started to reconnect during the `await`.
    if (!this.#gateway || this.#gateway === cached) this.#gateway = this.#connect();
    return this.#gateway;
  }

  async #sendConfiguration(gateway: ConnectedGateway): Promise<void> {
    const settings = this.#settings;
    gateway.configuredAt = Date.now();
    await gateway.connection.sendCommand({
      type: "configure",
      allowedPrivateHosts: settings.BERTH_ALLOWED_PRIVATE_HOSTS,
      deniedHosts: [...settings.BERTH_DENIED_HOSTS, ...(await resolveServiceAddresses(settings))],
      resolvers: settings.BERTH_GATEWAY_DNS,
    });
  }

  async #connect(): Promise<ConnectedGateway> {
    let connection: GatewayConnection | undefined;
    this.#lastConnectAttemptAt = Date.now();
    try {
      const image = this.#settings.BERTH_GATEWAY_IMAGE;
      const containerId = await ensureGatewayRunning(this.#docker, this.#installation, image);
      connection = new GatewayConnection(await this.#spawnInGateway(containerId, buildGatewayArgv("relay")));
      const gateway: ConnectedGateway = {
        containerId,
        connection,
        configuredAt: 0,
        appliedGenerationBySandboxId: new Map(),
        lastDenialSequence: 0,
      };
      await this.#sendConfiguration(gateway);
      return gateway;
    } catch (error) {
      connection?.close();
      if (error instanceof SessionFailureError)
        throw new SessionFailureError("gateway_unavailable", `BERTH_GATEWAY_IMAGE: ${error.message}`);
      throw error;
    }
  }
}
