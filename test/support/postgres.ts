import { randomBytes } from "node:crypto";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { Daemon } from "./daemon.ts";
import { findFreePort } from "./ports.ts";
import { runOrThrow } from "./processes.ts";
import { POSTGRES_BIN } from "./server-binaries.ts";

const NOBODY_ID = 65_534;
const isRoot = process.getuid?.() === 0;

/** Builds the argv for a PostgreSQL program. PostgreSQL does not run as root, so root switches to `nobody`. */
function buildArgv(program: string, ...args: string[]): string[] {
  const dropPrivileges = isRoot ? ["setpriv", `--reuid=${NOBODY_ID}`, `--regid=${NOBODY_ID}`, "--clear-groups"] : [];
  return [...dropPrivileges, join(POSTGRES_BIN, program), ...args];
}

/** Runs one statement on a new connection to `url`, and returns its rows. */
export async function queryPostgres<Row>(url: string, statement: string, values: unknown[] = []): Promise<Row[]> {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  return (await client.query(statement, values).finally(() => client.end())).rows;
}

/** A PostgreSQL server on 127.0.0.1. Its data persists across `stop` and `start`. */
export class PostgresServer extends Daemon {
  readonly port: number;
  readonly rootDir: string;
  readonly #password: string;

  private constructor(port: number, password: string, rootDir: string) {
    const locationArgs = ["-D", join(rootDir, "data"), "-h", "127.0.0.1", "-p", String(port), "-k", ""];
    const isReady = (output: string) => output.includes("ready to accept connections");
    super(buildArgv("postgres", ...locationArgs, "-c", "max_connections=200", "-c", "lc_messages=C"), {}, isReady);
    this.port = port;
    this.rootDir = rootDir;
    this.#password = password;
  }

  /** Initializes and starts a server. Its collation is Danish, because production servers seldom sort bytewise. */
  static async create(): Promise<PostgresServer> {
    const rootDir = mkdtempSync(join(tmpdir(), "berth-postgres-"));
    const password = randomBytes(12).toString("hex");
    writeFileSync(join(rootDir, "password"), password, { mode: 0o644 });
    if (isRoot) chownSync(rootDir, NOBODY_ID, NOBODY_ID);
    const dataArgs = ["-D", join(rootDir, "data"), "--no-sync"];
    const authArgs = ["-U", "berth", "-A", "scram-sha-256", "--pwfile", join(rootDir, "password")];
    const localeArgs = ["-E", "UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=da"];
    const [program = "", ...args] = buildArgv("initdb", ...dataArgs, ...authArgs, ...localeArgs);
    await runOrThrow(program, args);
    return new PostgresServer(await findFreePort(), password, rootDir).start();
  }

  getDatabaseUrl(database: string): string {
    return `postgres://berth:${this.#password}@127.0.0.1:${this.port}/${database}`;
  }

  /** Creates an empty database and returns its URL. `options` is appended to the `create database` statement. */
  async createDatabase(options = ""): Promise<string> {
    const name = `berth_${randomBytes(6).toString("hex")}`;
    await queryPostgres(this.getDatabaseUrl("postgres"), `create database ${name} ${options}`);
    return this.getDatabaseUrl(name);
  }

  /** Stops the server. SIGINT is a fast shutdown. SIGQUIT simulates a crash, so the next start runs recovery. */
  override stop(signal: NodeJS.Signals = "SIGINT"): Promise<number | null> {
    return super.stop(signal);
  }

  async destroy(): Promise<void> {
    await this.stop("SIGQUIT");
    rmSync(this.rootDir, { recursive: true, force: true });
  }
}
