/**
 * Key rotation: re-encrypts stored values with the first of `BERTH_ENCRYPTION_KEYS`, so that the others can be removed.
 */

import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { sql } from "kysely";
import type { AssociatedData } from "../../platform/crypto.ts";
import type { Tables } from "../schema/tables.ts";
import type { Store } from "../store.ts";

const MAX_ROWS_PER_BATCH = 50;

interface EncryptedColumn {
  table: keyof Tables;
  column: string;
  /** Columns that identify a row uniquely. */
  keyColumns: string[];
  /** SQL expressions for the associated data that the column's `EncryptedField` uses. */
  associatedDataSql: AssociatedData;
}

interface EncryptedRow extends Record<string, unknown> {
  ciphertext: Uint8Array;
  tenant: string;
  object: string;
  field: string;
}

const buildSessionTenantSql = (table: keyof Tables) =>
  `(select tenant from sessions where sessions.id = ${table}.session_id)`;

const ENCRYPTED_COLUMNS: EncryptedColumn[] = [
  { table: "environments", column: "config", keyColumns: ["id"], associatedDataSql: ["tenant", "id", "'config'"] },
  { table: "files", column: "blob_key", keyColumns: ["id"], associatedDataSql: ["tenant", "id", "'blob_key'"] },
  {
    table: "credentials",
    column: "secret_value",
    keyColumns: ["id"],
    associatedDataSql: ["tenant", "id", "'secret_value'"],
  },
  {
    table: "specs",
    column: "spec",
    keyColumns: ["session_id"],
    associatedDataSql: [buildSessionTenantSql("specs"), "session_id", "'spec'"],
  },
  {
    table: "step_inputs",
    column: "input",
    keyColumns: ["session_id", "step_id"],
    associatedDataSql: [buildSessionTenantSql("step_inputs"), "session_id", "'steps.' || step_id"],
  },
  {
    table: "sandboxes",
    column: "image",
    keyColumns: ["id"],
    associatedDataSql: [buildSessionTenantSql("sandboxes"), "id", "'image'"],
  },
  {
    table: "processes",
    column: "details",
    keyColumns: ["id"],
    associatedDataSql: [buildSessionTenantSql("processes"), "id", "'details'"],
  },
  {
    table: "pools",
    column: "frozen",
    keyColumns: ["environment_id"],
    associatedDataSql: ["tenant", "environment_id", "'pool'"],
  },
  { table: "workers", column: "token", keyColumns: ["id"], associatedDataSql: ["''", "id", "'token'"] },
  { table: "audit", column: "details", keyColumns: ["id"], associatedDataSql: ["tenant", "id", "'details'"] },
  { table: "webhooks", column: "target", keyColumns: ["id"], associatedDataSql: ["tenant", "id", "'target'"] },
  // This is last because a process starts only if it can decrypt it: until the end, that requires the old key.
  {
    table: "installation",
    column: "hash_key",
    keyColumns: ["id"],
    associatedDataSql: ["''", "'installation'", "'hash_key'"],
  },
];

/** Re-encrypts one column in batches, and returns the number of values. It does not validate or migrate them. */
async function reencryptColumn(
  { db, keyring }: Store,
  { table, column, keyColumns, associatedDataSql: [tenant, object, field] }: EncryptedColumn,
): Promise<number> {
  const keyList = sql.raw(keyColumns.join(", "));
  const prefix = keyring.primaryKeyPrefix;
  let lastKey: unknown[] = keyColumns.map(() => "");
  for (let valueCount = 0; ; await yieldToEventLoop()) {
    const { rows } = await sql<EncryptedRow>`
      select ${keyList}, ${sql.raw(`${column} as ciphertext, ${tenant} as tenant, ${object} as object, ${field} as field`)}
      from ${sql.table(table)}
      where (${keyList}) > (${sql.join(lastKey)}) and substr(${sql.ref(column)}, 1, ${prefix.length}) != ${prefix}
      order by ${keyList} limit ${MAX_ROWS_PER_BATCH}`.execute(db);
    if (rows.length === 0) return valueCount;
    await db.transaction().execute(async (transaction) => {
      for (const row of rows) {
        const associatedData = [row.tenant, row.object, row.field] as const;
        const reencrypted = keyring.encrypt(keyring.decrypt(row.ciphertext, associatedData), associatedData);
        lastKey = keyColumns.map((name) => row[name]);
        // Comparing the old ciphertext preserves a concurrent update.
        await sql`
          update ${sql.table(table)} set ${sql.ref(column)} = ${reencrypted}
          where (${keyList}) = (${sql.join(lastKey)}) and ${sql.ref(column)} = ${row.ciphertext}`.execute(transaction);
      }
    });
    valueCount += rows.length;
  }
}

/**
 * Re-encrypts every value that uses an older key, and returns their number. It is idempotent, and safe to run online.
 */
export async function reencryptStore(store: Store): Promise<number> {
  let valueCount = 0;
  for (const column of ENCRYPTED_COLUMNS) valueCount += await reencryptColumn(store, column);
  return valueCount;
}
