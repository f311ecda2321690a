/** The servers that a benchmark uses. As in a deployment, the API, the worker and Temporal are separate processes. */
import { TEMPORAL_TUNING_ARGS } from "../cli/dev/temporal-server.ts";
import { DOCKER_LABEL } from "../sandbox/providers/docker/labels.ts";
import { Installation } from "../test/support/installation.ts";
import { PostgresServer } from "../test/support/postgres.ts";
import type { EnvOverrides } from "../test/support/processes.ts";
import { TemporalServer } from "../test/support/temporal.ts";
import { PEER_FILTER, removeLabelledObjects } from "./docker.ts";
import type { Options } from "./options.ts";

const SMALL_SIZE_RATIO = 1 / 25;

/** Each benchmark gets a new instance, so that it inherits no workflows or database rows. */
export class BenchmarkEnvironment {
  readonly #cleanUps: (() => Promise<unknown>)[] = [() => removeLabelledObjects(PEER_FILTER)];
  #temporal: TemporalServer | undefined;
  readonly options: Options;

  constructor(options: Options) {
    this.options = options;
  }

  getIterations(defaultCount: number): number {
    return this.options.rounds ?? (this.options.small ? 1 : defaultCount);
  }

  scaleSize(fullSize: number): number {
    return this.options.small ? Math.ceil(fullSize * SMALL_SIZE_RATIO) : fullSize;
  }

  async getTemporal(): Promise<TemporalServer> {
    this.#temporal ??= this.#registerServer(
      await TemporalServer.create(this.options.temporal === "tuned" ? TEMPORAL_TUNING_ARGS : []),
    );
    return this.#temporal;
  }

  async startBerth(env: EnvOverrides = {}): Promise<Installation> {
    const postgres =
      this.options.database === "postgres" ? this.#registerServer(await PostgresServer.create()) : undefined;
    const berth = await Installation.start({
      TEMPORAL_ADDRESS: (await this.getTemporal()).address,
      BERTH_DATABASE_URL: await postgres?.createDatabase(),
      BERTH_MAX_SANDBOXES: "1000",
      ...env,
    });
    const label = `${DOCKER_LABEL.installation}=${berth.id}`;
    this.#cleanUps.push(() => berth.destroy().then(() => removeLabelledObjects(label)));
    return berth;
  }

  #registerServer<Server extends { destroy(): Promise<void> }>(server: Server): Server {
    this.#cleanUps.push(() => server.destroy());
    return server;
  }

  async destroy(): Promise<void> {
    for (let cleanUp = this.#cleanUps.pop(); cleanUp; cleanUp = this.#cleanUps.pop())
      await cleanUp().catch(console.error);
  }
}
