import { type SelectQueryBuilder, sql } from "kysely";
import type { Caller } from "../../core/auth/access-control.ts";

/** Restricts `query` to the rows that `caller` can access. It is the SQL equivalent of `canAccess`. */
export function filterByAccess<Schema, Table extends keyof Schema, Item>(
  caller: Caller,
  query: SelectQueryBuilder<Schema, Table, Item>,
): SelectQueryBuilder<Schema, Table, Item> {
  const tenantRows = query.where(sql.ref<string>("tenant"), "=", caller.tenant);
  return caller.role === "admin" ? tenantRows : tenantRows.where(sql.ref<string>("created_by"), "=", caller.owner);
}
