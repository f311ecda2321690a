import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Daemon } from "../../support/daemon.ts";
import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { StoreServers } from "../../support/store-servers.ts";
import { TemporalServer } from "../../support/temporal.ts";
import { sleep } from "../../support/wait.ts";

/** The timeout of every wait in the rollout harness. */
export const TIMEOUT_MS = 300_000;
const POSTGRES_OUTAGE_MS = 3000;

export interface RestartTarget {
  name: string;
  restart(): Promise<void>;
}

/** Two API replicas and three workers on two Docker engines, with their own PostgreSQL, S3 and Temporal servers. */
export class Cluster {
  readonly berth: Installation;
  readonly engines: DedicatedEngine[];
  /** The API replicas and the workers. */
  readonly daemonsByName: Map<string, Daemon>;
  readonly #postgres: Daemon;

  private constructor(
    berth: Installation,
    engines: DedicatedEngine[],
    daemonsByName: Map<string, Daemon>,
    postgres: Daemon,
  ) {
    this.berth = berth;
    this.engines = engines;
    this.daemonsByName = daemonsByName;
    this.#postgres = postgres;
  }

  /** Starts the cluster. Each component is added to `cleanup` as soon as it exists. */
  static async start(cleanup: AsyncDisposableStack): Promise<Cluster> {
    const addToCleanup = <Component extends { destroy(): Promise<void> }>(component: Component) =>
      cleanup.adopt(component, () => component.destroy().catch(console.error));
    const servers = addToCleanup(await StoreServers.create());
    const temporal = addToCleanup(await TemporalServer.create());
    const firstEngine = addToCleanup(await DedicatedEngine.create());
    const secondEngine = addToCleanup(await DedicatedEngine.create());
    const env = { TEMPORAL_ADDRESS: temporal.address, BERTH_DEFAULT_IMAGE: LAB.busyboxImage };
    const berth = addToCleanup(await Installation.create({ ...(await servers.createStore()), ...env }));
    const daemonsByName = new Map([
      ["api-1", berth.api],
      ["api-2", await berth.addReplica()],
      ["worker-1", berth.addWorker(firstEngine.env)],
      ["worker-2", berth.addWorker(firstEngine.env)],
      ["worker-3", berth.addWorker(secondEngine.env)],
    ]);
    // The processes share only the servers, and all of them migrate the empty database concurrently.
    for (const [name, daemon] of daemonsByName)
      daemon.env = { ...daemon.env, BERTH_DATA_DIR: join(berth.rootDir, name) };
    await Promise.all(daemonsByName.values().map((daemon) => daemon.start(TIMEOUT_MS)));
    return new Cluster(berth, [firstEngine, secondEngine], daemonsByName, servers.postgres);
  }

  /** Returns a graceful restart of each Berth process, followed by two PostgreSQL outages. */
  listRestartTargets(): RestartTarget[] {
    const berthTargets = [...this.daemonsByName].map(([name, daemon]) => ({
      name,
      async restart() {
        const exitCode = await daemon.stop("SIGTERM");
        if (exitCode !== 0) throw new Error(`${name} exited with code ${exitCode} after SIGTERM`);
        await daemon.start(TIMEOUT_MS);
      },
    }));
    return [
      ...berthTargets,
      { name: "PostgreSQL (fast shutdown)", restart: () => this.#restartPostgres("SIGINT") },
      { name: "PostgreSQL (immediate shutdown)", restart: () => this.#restartPostgres("SIGQUIT") },
    ];
  }

  saveLogs(outputDirectory: string): void {
    for (const [name, { output }] of [...this.daemonsByName, ["postgres", this.#postgres] as const])
      writeFileSync(join(outputDirectory, `${name}.log`), output);
  }

  async #restartPostgres(signal: NodeJS.Signals): Promise<void> {
    await this.#postgres.stop(signal);
    await sleep(POSTGRES_OUTAGE_MS);
    await this.#postgres.start(TIMEOUT_MS);
  }
}
