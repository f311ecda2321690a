/** Optimistic concurrency control for read-modify-write updates. `updated_at` serves as a row's version. */

import type { Updateable } from "kysely";
import type { Database, Row, Tables } from "../schema/tables.ts";

type VersionedTable = "environments" | "vaults" | "credentials" | "agents";

/** Updates a row and increases its `updated_at`. Returns undefined if the row has changed since `expected` was read. */
export async function updateIfUnchanged<Table extends VersionedTable>(
  db: Database,
  table: Table,
  expected: { id: string; updated_at: number },
  values: Updateable<Tables[Table]>,
): Promise<Row<Table> | undefined> {
  // Kysely cannot resolve the columns of a generic table name, hence the casts.
  const row = await db
    .updateTable(table as VersionedTable)
    .set({ ...values, updated_at: Math.max(Date.now(), expected.updated_at + 1) })
    .where("id", "=", expected.id)
    .where("updated_at", "=", expected.updated_at)
    .returningAll()
    .executeTakeFirst();
  return row as Row<Table> | undefined;
}

/**
 * Calls `tryUpdate` until it returns a row. It must read the row again on each call. There is no attempt limit or
 * delay, because an attempt fails only when another update has succeeded.
 */
export async function retryOnConflict<Item>(tryUpdate: () => Promise<Item | undefined>): Promise<Item> {
  for (;;) {
    const updated = await tryUpdate();
    if (updated) return updated;
  }
}
