import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { SQLInputValue } from "node:sqlite";
import { ApiClient } from "./api-client.ts";
import { Daemon } from "./daemon.ts";
import { listDockerObjects, removeInstallationObjects } from "./docker.ts";
import { findFreePort } from "./ports.ts";
import { CLI_PATH, type EnvOverrides, type ProcessResult, runProcess } from "./processes.ts";
import { querySqlite, queryWithPsql } from "./sql.ts";
import type { StoreServers } from "./store-servers.ts";

/** The message that a worker logs once it polls for tasks. */
const WORKER_READY_MESSAGE = "the worker is running";

/** One API process of an installation. */
export class ApiReplica extends Daemon {
  readonly url: string;

  constructor(env: EnvOverrides, cliPath = CLI_PATH) {
    const url = `http://127.0.0.1:${env.BERTH_PORT}`;
    super([process.execPath, cliPath, "api"], env, async () => (await fetch(`${url}/readyz`)).ok);
    this.url = url;
  }
}

/**
 * A Berth installation for one test file: API and worker processes that run the built CLI, with their own store. It is
 * also a client for its first API process. A `cliPath` parameter selects another build, such as a released version.
 */
export class Installation extends ApiClient {
  /** A temporary directory that contains `dataDir` and `hostDir`. */
  readonly rootDir = realpathSync(mkdtempSync(join(tmpdir(), "berth-test-")));
  /** `BERTH_DATA_DIR`: the SQLite database and the blobs. */
  readonly dataDir = join(this.rootDir, "data");
  /** A directory that sandboxes may mount. Files that a step writes here remain after the sandbox is removed. */
  readonly hostDir = join(this.rootDir, "host");
  readonly env: EnvOverrides;
  readonly api: ApiReplica;
  /** `api`, followed by the replicas from `addReplica`. */
  readonly replicas: ApiReplica[] = [];
  readonly workers: Daemon[] = [];
  // Not a `#private` field, because `withReplica` and `withNewApiKey` derive objects with `Object.create`.
  private readonly storeServers: StoreServers | undefined;

  private constructor(port: number, env: EnvOverrides, storeServers: StoreServers | undefined) {
    super(`http://127.0.0.1:${port}`, randomBytes(12).toString("hex"));
    this.storeServers = storeServers;
    mkdirSync(this.hostDir);
    chmodSync(this.hostDir, 0o777);
    this.env = {
      BERTH_PORT: String(port),
      BERTH_DATA_DIR: this.dataDir,
      BERTH_API_KEY: this.apiKey,
      BERTH_ENCRYPTION_KEYS: randomBytes(32).toString("base64"),
      BERTH_ALLOWED_HOST_DIRS: this.hostDir,
      BERTH_LOG_LEVEL: "info",
      ...env,
    };
    this.api = new ApiReplica(this.env);
    this.replicas.push(this.api);
  }

  /**
   * Creates an installation without starting a Berth process. With `LAB_STORES=servers` it gets its own PostgreSQL and
   * S3 servers, unless `env` sets `BERTH_DATABASE_URL`.
   */
  static async create(env: EnvOverrides = {}): Promise<Installation> {
    const needsServers = process.env.LAB_STORES === "servers" && !env.BERTH_DATABASE_URL;
    // Imported on demand, because loading the S3 SDK would slow every test file.
    const servers = needsServers ? await (await import("./store-servers.ts")).StoreServers.create() : undefined;
    return new Installation(await findFreePort(), { ...(await servers?.createStore()), ...env }, servers);
  }

  /** Creates an installation, and starts its API and one worker. */
  static async start(env: EnvOverrides = {}): Promise<Installation> {
    const berth = await Installation.create(env);
    await Promise.all([berth.api.start(), berth.addWorker().start()]).catch(async (error) => {
      await berth.destroy();
      throw error;
    });
    return berth;
  }

  /** The first worker. It is added, but not started, if there is none. */
  get worker(): Daemon {
    return this.workers[0] ?? this.addWorker();
  }

  /** The installation ID, which is the value of the `berth.installation` label on its containers. */
  get id(): string {
    return this.query<{ id: string }>("select id from installation")[0]?.id ?? "";
  }

  /** A `directory` resource that mounts `hostDir` at `/host`. */
  get hostMount() {
    return { type: "directory", host_path: this.hostDir, mount_path: "/host", access: "rw" };
  }

  /** Adds a worker without starting it. */
  addWorker(env: EnvOverrides = {}, cliPath = CLI_PATH): Daemon {
    const isReady = (output: string) => output.includes(WORKER_READY_MESSAGE);
    const worker = new Daemon([process.execPath, cliPath, "worker"], { ...this.env, ...env }, isReady);
    this.workers.push(worker);
    return worker;
  }

  /** Adds an API process on a free port, without starting it. */
  async addReplica(cliPath = CLI_PATH): Promise<ApiReplica> {
    const replica = new ApiReplica({ ...this.env, BERTH_PORT: String(await findFreePort()) }, cliPath);
    this.replicas.push(replica);
    return replica;
  }

  /** Returns a view of this installation that sends its requests to the given replica. */
  withReplica({ url }: ApiReplica): Installation {
    return Object.create(this, { url: { value: url } });
  }

  /** Runs one SQL statement on the installation's database. `values` replace the `?` parameters. */
  query<Row>(statement: string, ...values: SQLInputValue[]): Row[] {
    const { BERTH_DATABASE_URL: url } = this.env;
    if (url?.startsWith("postgres")) return queryWithPsql(url, statement, values);
    return querySqlite(join(this.dataDir, "berth.db"), statement, values);
  }

  /** Runs the `berth` command with this installation's settings. */
  runCli(args: string[], env: EnvOverrides = {}): Promise<ProcessResult> {
    return runProcess(process.execPath, [CLI_PATH, ...args], { ...this.env, ...env });
  }

  /** Returns the non-empty lines of a file in `hostDir`, or an empty array if the file does not exist. */
  readHostLines(filename: string): string[] {
    const path = join(this.hostDir, filename);
    return existsSync(path) ? readFileSync(path, "utf8").split("\n").filter(Boolean) : [];
  }

  /** Returns the IDs of a session's containers, running or stopped. */
  listContainers({ id }: { id: string }, env: EnvOverrides = this.env): Promise<string[]> {
    return listDockerObjects(["ps", "-aq", "--no-trunc", "--filter", `label=berth.session=${id}`], env);
  }

  /** Kills the processes, and removes the containers, the cached images and `rootDir`. */
  async destroy(): Promise<void> {
    await Promise.all([...this.replicas, ...this.workers].map((daemon) => daemon.stop()));
    const dockerHosts = new Set(this.workers.map(({ env }) => env.DOCKER_HOST ?? process.env.DOCKER_HOST));
    for (const DOCKER_HOST of dockerHosts) await removeInstallationObjects(this.id, { DOCKER_HOST });
    await this.storeServers?.destroy();
    // A sandbox that ran as root may have left files that the test's user cannot remove.
    await rm(this.rootDir, { recursive: true, force: true }).catch(() => {});
  }
}
