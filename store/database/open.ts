import { join } from "node:path";
import { StoreUnavailableError } from "../../core/errors.ts";
import type { Settings } from "../../platform/config/settings.ts";
import type { DatabaseConnection } from "./connection.ts";
import { isSqliteError, openSqlite } from "./sqlite.ts";

/** Opens and migrates the database at `BERTH_DATABASE_URL`, which defaults to a SQLite file in `BERTH_DATA_DIR`. */
export async function openDatabase(settings: Settings): Promise<DatabaseConnection> {
  const { BERTH_DATABASE_URL: url = `sqlite:${join(settings.BERTH_DATA_DIR, "berth.db")}` } = settings;
  if (url.startsWith("sqlite:")) return openSqlite(url.replace(/^sqlite:(\/\/)?/, ""));
  const { openPostgres } = await import("./postgres.ts");
  return openPostgres(url, settings.BERTH_DATABASE_CONNECTIONS);
}

/**
 * Returns true if `error` means that the database or the blob backend is busy, full or unreachable. Such an error does
 * not indicate a defect in the operation that needed the store.
 */
export const isStoreUnavailableError = (error: unknown) =>
  isSqliteError(error) || error instanceof StoreUnavailableError;
