import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ContainerProgram } from "../../support/container-program.ts";
import { runOrThrow } from "../../support/processes.ts";
import type { CheckpointMode, UpstreamMethods } from "../../support/programs/upstream.ts";
import { waitUntil } from "../../support/wait.ts";

/** An HTTP endpoint that counts its requests, and can block or fail them. */
export interface Checkpoint {
  /** A busybox command that requests the endpoint, and fails if it responds with an error. */
  requestCommand: string;
  setMode(mode: CheckpointMode): Promise<void>;
  getRequestCount(): Promise<number>;
  waitForRequests(minCount?: number): Promise<unknown>;
}

/** A mock HTTP server. A build's sandbox has no host directory, so tests observe and control its steps through this. */
export class MockUpstream {
  readonly #program: ContainerProgram<UpstreamMethods>;
  readonly #servedDirectory: string;

  private constructor(program: ContainerProgram<UpstreamMethods>, servedDirectory: string) {
    this.#program = program;
    this.#servedDirectory = servedDirectory;
  }

  static async start(): Promise<MockUpstream> {
    const directory = realpathSync(mkdtempSync(join(tmpdir(), "berth-upstream-")));
    const program = await ContainerProgram.start<UpstreamMethods>("upstream", ["--volume", `${directory}:/srv:ro`]);
    await program.call("start");
    return new MockUpstream(program, directory);
  }

  get address(): string {
    return this.#program.address;
  }

  async createCheckpoint(name: string, initialMode: CheckpointMode = "pass"): Promise<Checkpoint> {
    const setMode = (mode: CheckpointMode) => this.#program.call("setMode", name, mode);
    const getRequestCount = () => this.#program.call("getRequestCount", name);
    await setMode(initialMode);
    return {
      requestCommand: `wget -qO- http://${this.address}/checkpoint/${name}`,
      setMode,
      getRequestCount,
      waitForRequests: (minCount = 1) =>
        waitUntil(`checkpoint ${name} has had ${minCount} requests`, async () => (await getRequestCount()) >= minCount),
    };
  }

  /** Serves a git repository. `pushCommit` runs a script in its work tree, commits, and returns the commit's ID. */
  createRepository(name: string) {
    const workTree = join(this.#servedDirectory, name);
    mkdirSync(workTree);
    const initScript = "git init -qb main; git config user.name test; git config user.email test@lab.test";
    const commitScript = "git add -A; git commit -qm change; git update-server-info; git rev-parse HEAD";
    const env = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
    const buildScript = (script: string) => `cd "$0"; [ -d .git ] || { ${initScript}; }; ${script}; ${commitScript}`;
    return {
      resource: { type: "git", url: `http://${this.address}/${name}/.git`, mount_path: "/workspace" },
      pushCommit: (script: string) => runOrThrow("sh", ["-ec", buildScript(script), workTree], env),
    };
  }

  async stop(): Promise<void> {
    await this.#program.stop();
    rmSync(this.#servedDirectory, { recursive: true, force: true });
  }
}
