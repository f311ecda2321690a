import { writeFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import type { Phase } from "../../../core/session/phases.ts";
import type { Daemon } from "../../support/daemon.ts";
import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { Installation } from "../../support/installation.ts";
import { TemporalServer } from "../../support/temporal.ts";
import { FailpointController } from "./failpoints.ts";
import { SocketProxy } from "./socket-proxy.ts";

export interface TestEnvironmentOptions {
  /** Flags for `scripts/lab engine up`. */
  engineFlags: string[];
  /** Whether the API and the worker load preload.ts. */
  hasFailpoints: boolean;
}

export interface SessionSummary {
  id: string;
  title: string;
  phase: Phase;
  containerId: string | null;
}

export type DaemonName = "api" | "worker" | "temporal";

const buildPlaceholders = (values: unknown[]) => values.map(() => "?").join();

/** An isolated Berth deployment, with its own Docker engine, Temporal server, API and worker. */
export class TestEnvironment {
  readonly engine: DedicatedEngine;
  readonly temporal: TemporalServer;
  readonly berth: Installation;
  /** Connects to the engine directly. The worker connects through `proxy`. */
  readonly docker: Docker;
  readonly proxy: SocketProxy;
  readonly failpoints: FailpointController;
  /** The failpoints that were triggered in the current pass over all failpoints. */
  readonly excludedFailpoints = new Set<string>();
  /** The name of an image that declares a volume. Set by `start`. */
  imageWithVolume = "";

  private constructor(engine: DedicatedEngine, temporal: TemporalServer, berth: Installation) {
    this.engine = engine;
    this.temporal = temporal;
    this.berth = berth;
    this.docker = new Docker({ socketPath: engine.socketPath, host: undefined });
    this.proxy = new SocketProxy(join(berth.rootDir, "docker.sock"), engine.socketPath);
    this.failpoints = new FailpointController(join(berth.rootDir, "failpoint"));
  }

  static async create({ engineFlags }: TestEnvironmentOptions): Promise<TestEnvironment> {
    const engine = await DedicatedEngine.create(...engineFlags);
    const temporal = await TemporalServer.create();
    const berth = await Installation.create({ ...engine.env, TEMPORAL_ADDRESS: temporal.address });
    return new TestEnvironment(engine, temporal, berth);
  }

  /** Starts the API and the worker from the build in `distDirectory`. */
  async start(distDirectory: string, { hasFailpoints }: TestEnvironmentOptions): Promise<void> {
    const { api, worker } = this.berth;
    worker.env.DOCKER_HOST = `unix://${this.proxy.path}`;
    const preloadArgs = hasFailpoints ? ["--import", new URL("preload.ts", import.meta.url).href] : [];
    for (const [subcommand, daemon] of Object.entries({ api, worker })) {
      daemon.argv = [process.execPath, ...preloadArgs, join(distDirectory, "cli/main.js"), subcommand];
      daemon.env.CHAOS_FAILPOINT_FILE = this.failpoints.path;
    }
    await this.proxy.start();
    [this.imageWithVolume] = await Promise.all([this.engine.addImageWithVolume(), api.start(), worker.start()]);
  }

  get daemons(): Record<DaemonName, Daemon> {
    return { api: this.berth.api, worker: this.berth.worker, temporal: this.temporal };
  }

  /** Lists the sessions in any of `phases`. Reads the database, because the API may be down. */
  listSessions(...phases: Phase[]): SessionSummary[] {
    return this.berth.query<SessionSummary>(
      `select sessions.id, title, phase, container_id as "containerId"
       from sessions left join sandboxes on sandboxes.id = sandbox_id
       where phase in (${buildPlaceholders(phases)}) order by sessions.id`,
      ...phases,
    );
  }

  /** Returns true if a running step has output. The step's state alone does not prove that its command has started. */
  hasRunningCommand(): boolean {
    const statement = "select 1 from steps where kind = 'command' and state = 'running' and log_offset > 0";
    return this.berth.query(statement).length > 0;
  }

  /** Returns the time of each session's first event after `sinceMs`. Omits sessions that have no such event. */
  listNextEventTimes(sessionIds: string[], sinceMs: number): number[] {
    const rows = this.berth.query<{ created_at: number }>(
      `select min(created_at) as created_at from events
       where session_id in (${buildPlaceholders(sessionIds)}) and created_at > ? group by session_id`,
      ...sessionIds,
      sinceMs,
    );
    return rows.map(({ created_at }) => created_at);
  }

  saveLogs(pathPrefix: string): void {
    for (const [name, { output }] of Object.entries(this.daemons)) writeFileSync(`${pathPrefix}-${name}.log`, output);
  }

  async destroy(): Promise<void> {
    await this.berth.destroy();
    await Promise.all([this.proxy.stop(), this.temporal.destroy(), this.engine.destroy()]);
  }
}
