import { posix } from "node:path";
import { DisconnectedError } from "../../../core/errors.ts";
import type { ImageInfo } from "../../../core/exec/context.ts";
import { BERTH_DIR, isPathWithin } from "../../../core/exec/paths.ts";
import type { ShellArgument } from "../../../core/exec/shell-quoting.ts";
import { DEFAULT } from "../../../core/limits.ts";
import { sleepUnlessAborted } from "../../../platform/async/timers.ts";
import type {
  ContainerInstance,
  HostInfo,
  ProcessStreams,
  SandboxInspection,
  SandboxProvider,
  SandboxRequest,
  SpawnOptions,
} from "../../provider.ts";
import { ShellChannel } from "../../runner/shell-channel.ts";
import { loadShellScript } from "../../shell-scripts.ts";
import { readStreamTail } from "../../streams.ts";
import type { MachineTransport } from "./transport.ts";

const WATCH_POLL_INTERVAL_MS = 1000;

/** Formats the environment variable that all of a sandbox's processes inherit, by which its removal finds them. */
const formatProcessMarker = (directory: string) => `BERTH_SANDBOX=${posix.basename(directory)}`;

/**
 * Runs each sandbox as a directory on a Linux machine, with no isolation. A sandbox's `containerId` is the directory's
 * path, and its `startedAt` is the machine's boot ID.
 */
export class MachineProvider implements SandboxProvider {
  readonly #hostInfo: HostInfo;
  readonly #transport: MachineTransport;
  readonly #rootDirectory: string;
  #channel: ShellChannel | undefined;

  /** `rootDirectory` is absolute or relative to the account's home, and must not be shared with another installation. */
  constructor(hostInfo: HostInfo, transport: MachineTransport, rootDirectory: string) {
    this.#hostInfo = hostInfo;
    this.#transport = transport;
    this.#rootDirectory = rootDirectory;
  }

  async describeHost(): Promise<HostInfo> {
    return this.#hostInfo;
  }

  async ping(): Promise<void> {
    await this.#readMachineState();
  }

  async findImage(): Promise<ImageInfo> {
    const { searchPath } = await this.#readMachineState();
    return { digest: "", sizeBytes: 0, volumes: [], env: { PATH: searchPath }, user: "", workdir: DEFAULT.cwd };
  }

  pullImage(): Promise<ImageInfo> {
    return this.findImage();
  }

  async create({ sandboxId }: SandboxRequest): Promise<ContainerInstance> {
    const { bootId, rootPath } = await this.#readMachineState();
    const directory = `${rootPath}/${sandboxId}`;
    await this.#runCommand("berth_create_sandbox", directory);
    return { containerId: directory, startedAt: bootId, pid: 0 };
  }

  async inspect(sandboxId: string): Promise<SandboxInspection> {
    const { bootId, rootPath, sandboxIds } = await this.#readMachineState();
    if (!sandboxIds.includes(sandboxId)) return { state: "absent" };
    return { state: "running", instance: { containerId: `${rootPath}/${sandboxId}`, startedAt: bootId, pid: 0 } };
  }

  resolvePath(directory: string, path: string): string {
    return isPathWithin(DEFAULT.cwd, path) || isPathWithin(BERTH_DIR, path) ? directory + path : path;
  }

  spawn(directory: string, _user: string, argv: string[], options?: SpawnOptions): Promise<ProcessStreams> {
    return this.#transport.spawn(["env", formatProcessMarker(directory), ...argv], options);
  }

  connect(_instance: ContainerInstance, port: number): Promise<ProcessStreams | undefined> {
    return this.#transport.connect(port);
  }

  // A session that requests a network restriction is rejected, so there are no policies or denials. Nor any volumes.
  async applyNetworkPolicies(): Promise<void> {}
  async collectDenials(): Promise<void> {}
  async removeOrphanedVolumes(): Promise<void> {}

  async remove(sandboxId: string): Promise<void> {
    const { rootPath } = await this.#readMachineState();
    await this.removeOrphanedContainer(`${rootPath}/${sandboxId}`);
  }

  async removeOrphanedContainer(directory: string): Promise<void> {
    // This runs in its own process: on the channel, a large directory would block other requests and time out.
    const libraries = ["signals", "machine"].map(loadShellScript);
    const script = [...libraries, 'berth_remove_sandbox "$1" "$2" && echo removed'].join("\n");
    const argv = ["/bin/sh", "-c", script, "berth", directory, formatProcessMarker(directory)];
    const streams = await this.#transport.spawn(argv);
    const [stdout, stderr] = await Promise.all([readStreamTail(streams.stdout), readStreamTail(streams.stderr)]);
    streams.close();
    if (stdout !== "removed\n") throw new Error(`could not remove ${directory}: ${stderr}`);
  }

  async list() {
    const { rootPath, sandboxIds } = await this.#readMachineState();
    return sandboxIds.map((sandboxId) => ({ sandboxId, containerId: `${rootPath}/${sandboxId}`, running: true }));
  }

  /** Polls for removed sandboxes. A reboot ends the iteration, by closing the channel or by changing the boot ID. */
  async watch(signal: AbortSignal): Promise<AsyncIterable<string>> {
    const readMachineState = () => this.#readMachineState();
    let previous = await readMachineState();
    return (async function* () {
      while (!signal.aborted) {
        const current = await readMachineState();
        if (current.bootId !== previous.bootId) return;
        yield* previous.sandboxIds.filter((id) => !current.sandboxIds.includes(id));
        previous = current;
        await sleepUnlessAborted(WATCH_POLL_INTERVAL_MS, signal);
      }
    })();
  }

  async #readMachineState() {
    const output = await this.#runCommand("berth_print_machine_state", this.#rootDirectory);
    const [bootId = "", rootPath = "", searchPath = "", ...sandboxIds] = output.trimEnd().split("\n");
    return { bootId, rootPath, searchPath, sandboxIds };
  }

  async #runCommand(...argv: ShellArgument[]): Promise<string> {
    if (!this.#channel || this.#channel.isClosed) {
      const channel = new ShellChannel(await this.#transport.spawn(["/bin/sh"]), loadShellScript("machine"));
      // A concurrent call may have opened a channel during the `await`.
      if (this.#channel && !this.#channel.isClosed) channel.close();
      else this.#channel = channel;
    }
    const { exitCode, output } = await this.#channel.runInSubshell(...argv);
    if (exitCode !== 0)
      throw new DisconnectedError(`host ${this.#hostInfo.name} cannot store sandboxes: ${output.toString().trim()}`);
    return output.toString();
  }
}
