import { closeSync, openSync, watch, writeSync } from "node:fs";
import type { ChangeListener, ChangeNotifier } from "./connection.ts";

/**
 * Opens a change notifier for the processes that share a SQLite database. Publishing rewrites the only byte of a file
 * that all of them watch. The database's own files cannot be watched instead: they change before a commit is visible.
 */
export function openSqliteNotifier(databasePath: string, listener: ChangeListener): ChangeNotifier {
  // Processes of other releases watch this file name too, so it must not change.
  const path = `${databasePath}-bell`;
  const descriptor = openSync(path, "w", 0o600);
  const touchFile = () => writeSync(descriptor, "!", 0);
  touchFile();
  const watcher = watch(path, { persistent: false }, () => listener()).on("error", () => {});
  return {
    publish() {
      try {
        touchFile();
      } catch {
        // The change is already committed, so a full disk must not make it appear to have failed.
      }
    },
    async close() {
      watcher.close();
      closeSync(descriptor);
    },
  };
}
