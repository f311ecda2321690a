import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { Kysely, sql } from "kysely";
import { runMigrations } from "../migrations/index.ts";
import type { Tables } from "../schema/tables.ts";
import type { DatabaseConnection } from "./connection.ts";
import { NodeSqliteDialect } from "./sqlite-dialect.ts";
import { openSqliteNotifier } from "./sqlite-notifier.ts";

const BUSY_TIMEOUT_MS = 10_000;
const WAL_RETRY_INTERVAL_MS = 10;
const PAGE_CACHE_KIB = 16_000;

/** A primary result code, which is the low byte of an extended result code. */
const SQLITE_BUSY = 5;

/** Returns true for an error that SQLite reported. `errcode` is its extended result code. */
export function isSqliteError(error: unknown): error is Error & { errcode: number } {
  return Error.isError(error) && "code" in error && error.code === "ERR_SQLITE_ERROR";
}

/**
 * Switches to write-ahead logging. Retries on SQLITE_BUSY: when two processes open a new database concurrently, SQLite
 * rejects one of them immediately, without applying the busy timeout.
 */
async function enableWal(database: DatabaseSync): Promise<void> {
  for (const deadline = Date.now() + BUSY_TIMEOUT_MS; ; await sleep(WAL_RETRY_INTERVAL_MS)) {
    try {
      return database.exec("pragma journal_mode = WAL");
    } catch (error) {
      const isBusy = isSqliteError(error) && (error.errcode & 0xff) === SQLITE_BUSY;
      if (!isBusy || Date.now() > deadline) throw error;
    }
  }
}

/** Opens the SQLite database at `path` and migrates it. A new file is readable only by its owner. */
export async function openSqlite(path: string): Promise<DatabaseConnection> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  closeSync(openSync(path, "a", 0o600));
  const database = new DatabaseSync(path, { timeout: BUSY_TIMEOUT_MS });
  await enableWal(database);
  // A recorded run ID must survive a power failure, or its command could start twice.
  database.exec("pragma synchronous = FULL");
  database.exec(`pragma cache_size = -${PAGE_CACHE_KIB}`);
  const db = new Kysely<Tables>({ dialect: new NodeSqliteDialect(database) });
  try {
    // One transaction holds the write lock throughout, so processes that start concurrently migrate one at a time.
    await sql`begin immediate`.execute(db);
    await runMigrations(db);
    await sql`commit`.execute(db);
  } catch (error) {
    await db.destroy();
    throw error;
  }
  return { db, openNotifier: (listener) => openSqliteNotifier(path, listener) };
}
