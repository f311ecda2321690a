import { randomBytes } from "node:crypto";
import { listDockerObjects, runDocker } from "./docker.ts";
import { controlLabEngine, LAB } from "./lab.ts";

/** An isolated Docker engine for one test's exclusive use, so that the test may stop it or inject faults. */
export class DedicatedEngine {
  readonly env: { DOCKER_HOST: string };
  readonly #name: string;
  readonly #flags: string[];

  private constructor(name: string, flags: string[], dockerHost: string) {
    this.#name = name;
    this.#flags = flags;
    this.env = { DOCKER_HOST: dockerHost };
  }

  /** Creates and starts an engine. `flags` are passed to `scripts/lab engine up`. */
  static async create(...flags: string[]): Promise<DedicatedEngine> {
    const name = `test-${randomBytes(4).toString("hex")}`;
    try {
      return new DedicatedEngine(name, flags, await controlLabEngine("up", name, ...flags));
    } catch (error) {
      await controlLabEngine("down", name);
      throw error;
    }
  }

  get socketPath(): string {
    return this.env.DOCKER_HOST.replace("unix://", "");
  }

  runDocker(...args: string[]): Promise<string> {
    return runDocker(args, this.env);
  }

  /** Creates a busybox image that declares an anonymous volume, and returns its name. */
  async addImageWithVolume(): Promise<string> {
    const imageName = "busybox-with-volume";
    const containerId = await this.runDocker("create", LAB.busyboxImage);
    await this.runDocker("commit", "--change", "VOLUME /data", containerId, imageName);
    await this.runDocker("rm", containerId);
    return imageName;
  }

  listVolumes(): Promise<string[]> {
    return listDockerObjects(["volume", "ls", "-q"], this.env);
  }

  /** Starts the engine again after `stop`, with its data. */
  async start(): Promise<void> {
    await controlLabEngine("up", this.#name, ...this.#flags);
  }

  async stop(): Promise<void> {
    await controlLabEngine("stop", this.#name);
  }

  async destroy(): Promise<void> {
    await controlLabEngine("down", this.#name);
  }
}
