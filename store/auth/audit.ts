/** The audit log. A record is immutable once it has an outcome, and is deleted only by retention. */

import { auditDetailsFormat } from "../../core/stored/auth.ts";
import type { StoredValue } from "../../core/stored/format.ts";
import { filterByCreationTime, type ListRequest, type RowPage, readPage } from "../database/pagination.ts";
import { EncryptedField } from "../schema/encrypted-field.ts";
import type { Database, Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

/** An audit row with its details decrypted. */
export type AuditRecord = Omit<Row<"audit">, "details"> & { details: StoredValue<typeof auditDetailsFormat> };

const FILTER_COLUMNS = ["actor", "key_id", "action", "session_id", "object_id", "request_id", "outcome"] as const;

/** Each property that is set must equal the column of the same name. */
export type AuditFilter = { [Column in (typeof FILTER_COLUMNS)[number]]?: NonNullable<AuditRecord[Column]> };

const MAX_ROWS_PER_PRUNE = 1000;

const detailsField = new EncryptedField("details", auditDetailsFormat);

/** Inserts the new records and updates the outcome of the existing ones, in one statement. */
export async function upsertAuditRecords({ db, keyring }: Store, records: AuditRecord[]): Promise<void> {
  await db
    .insertInto("audit")
    .values(records.map((record) => ({ ...record, details: detailsField.encrypt(keyring, record, record.details) })))
    .onConflict((conflict) =>
      conflict.column("id").doUpdateSet(({ ref }) => ({
        session_id: ref("excluded.session_id"),
        object_id: ref("excluded.object_id"),
        outcome: ref("excluded.outcome"),
        exit_code: ref("excluded.exit_code"),
      })),
    )
    .execute();
}

export async function listAuditRecords(
  { db, keyring }: Store,
  tenant: string,
  filter: AuditFilter,
  request: ListRequest,
): Promise<RowPage<AuditRecord>> {
  let query = db.selectFrom("audit").selectAll().where("tenant", "=", tenant);
  for (const column of FILTER_COLUMNS) {
    const value = filter[column];
    if (value !== undefined) query = query.where(column, "=", value);
  }
  const page = await readPage(filterByCreationTime(query, request.created_at), request);
  const rows = page.rows.map((row) => ({ ...row, details: detailsField.decrypt(keyring, row, row.details) }));
  return { ...page, rows };
}

/** Deletes one batch of the records created before `cutoff`. Returns true if it deleted any. */
export async function pruneAuditRecords(db: Database, cutoff: number): Promise<boolean> {
  const expiredIds = db.selectFrom("audit").select("id").where("created_at", "<", cutoff).limit(MAX_ROWS_PER_PRUNE);
  const { numDeletedRows } = await db.deleteFrom("audit").where("id", "in", expiredIds).executeTakeFirstOrThrow();
  return numDeletedRows > 0;
}
