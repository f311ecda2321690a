import type { Kysely } from "kysely";
import { Migrator } from "kysely/migration";
import { getErrorMessage } from "../../core/errors.ts";
import * as firstTables from "./0001-first-tables.ts";
import * as vendorObjects from "./0002-vendor-objects.ts";
import * as operations from "./0003-operations.ts";

/** The keys are stored in the database. Neither they nor the migrations may change once they are released. */
export const MIGRATIONS = {
  "0001-first-tables": firstTables,
  "0002-vendor-objects": vendorObjects,
  "0003-operations": operations,
};

/**
 * Applies the pending migrations. Throws if the database has a migration that this release lacks.
 *
 * @param migrationTableSchema The PostgreSQL schema of Kysely's own migration tables.
 */
export async function runMigrations<Schema>(db: Kysely<Schema>, migrationTableSchema?: string): Promise<void> {
  const provider = { getMigrations: async () => MIGRATIONS };
  const { error } = await new Migrator({ db, provider, migrationTableSchema }).migrateToLatest();
  if (!error) return;
  const hasUnknownMigration = getErrorMessage(error).includes("previously executed migration");
  throw hasUnknownMigration ? new Error("A newer release of Berth wrote this database. Upgrade Berth.") : error;
}
