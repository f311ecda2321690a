import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TEMPORAL_TUNING_ARGS } from "../../cli/dev/temporal-server.ts";
import { Daemon } from "./daemon.ts";
import { findFreePort } from "./ports.ts";
import { runOrThrow, runProcess } from "./processes.ts";

/** A Temporal development server on 127.0.0.1. Its database persists across `stop` and `start`. */
export class TemporalServer extends Daemon {
  readonly address: string;
  readonly rootDir: string;

  private constructor(port: number, rootDir: string, flags: string[]) {
    const address = `127.0.0.1:${port}`;
    const locationArgs = ["--ip", "127.0.0.1", "--port", String(port), "--db-filename", join(rootDir, "temporal.db")];
    const describeArgs = ["operator", "namespace", "describe", "-n", "default", "--address", address];
    const isReady = async () => (await runProcess("temporal", describeArgs)).code === 0;
    super(["temporal", "server", "start-dev", "--headless", ...locationArgs, ...flags], {}, isReady);
    this.address = address;
    this.rootDir = rootDir;
  }

  /** Starts a server. `flags` default to the tuning of `berth dev`; pass `[]` for Temporal's default configuration. */
  static async create(flags = TEMPORAL_TUNING_ARGS): Promise<TemporalServer> {
    const rootDir = mkdtempSync(join(tmpdir(), "berth-temporal-"));
    return new TemporalServer(await findFreePort(), rootDir, flags).start();
  }

  async destroy(): Promise<void> {
    await this.stop();
    rmSync(this.rootDir, { recursive: true, force: true });
  }
}

/** Runs the `temporal` CLI and returns its stdout. `address` defaults to the server that all test files share. */
export function runTemporalCli(args: string[], address = process.env.TEMPORAL_ADDRESS): Promise<string> {
  return runOrThrow("temporal", args, { TEMPORAL_ADDRESS: address });
}
