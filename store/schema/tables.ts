/**
 * The database schema, as Kysely's types. Times are epoch milliseconds unless their type says otherwise. A `Json` or
 * `Encrypted` column is read and written through its format in `core/stored/`.
 */

import type { Kysely, Selectable } from "kysely";
import type { AuthTables } from "./auth-tables.ts";
import type { CacheTables } from "./cache-tables.ts";
import type { Encrypted } from "./encrypted-field.ts";
import type { ResourceTables } from "./resource-tables.ts";
import type { SandboxTables } from "./sandbox-tables.ts";
import type { SessionTables } from "./session-tables.ts";
import type { WebhookTables } from "./webhook-tables.ts";

/** Has exactly one row. */
interface InstallationTable {
  singleton: 1;
  id: string;
  hash_key: Encrypted<string>;
}

export interface Tables extends AuthTables, CacheTables, ResourceTables, SandboxTables, SessionTables, WebhookTables {
  installation: InstallationTable;
  /** One row for each name that was passed to `acquireLock`. */
  locks: { name: string };
}

/** A connection pool or a transaction. */
export type Database = Kysely<Tables>;

/** A row of `Table`, as a query returns it. */
export type Row<Table extends keyof Tables> = Selectable<Tables[Table]>;
