import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout } from "node:timers/promises";

const POLL_INTERVAL_MS = 100;
const SQLITE_BUSY = 5;

/**
 * Waits for an exclusive lock on `path`, and holds it until the result is disposed.
 * Node.js has no flock(2). An SQLite transaction takes an equivalent lock, which the kernel releases if the process is killed.
 */
export async function acquireFileLock(path: string): Promise<Disposable> {
  mkdirSync(dirname(path), { recursive: true });
  const database = new DatabaseSync(path);
  for (;;) {
    try {
      database.exec("BEGIN EXCLUSIVE");
      return database;
    } catch (error) {
      if (!(error instanceof Error && "errcode" in error && error.errcode === SQLITE_BUSY)) throw error;
      await setTimeout(POLL_INTERVAL_MS);
    }
  }
}
