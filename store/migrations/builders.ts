/** Statement builders for migrations. Released migrations use them, so the SQL that they generate must not change. */
import type { ColumnDataType, CreateTableBuilder, Kysely } from "kysely";

/**
 * Column types by name. A type that ends in `?` is nullable. `bytea` also works on SQLite, which stores a BLOB
 * unchanged in a column of any declared type.
 */
export type Columns = Record<string, ColumnDataType | `${"text" | "integer" | "bigint" | "bytea"}?`>;

/** The columns of an object that has an owner. */
export const OWNED_COLUMNS: Columns = { id: "text", tenant: "text", created_by: "text" };

export function createTable(db: Kysely<unknown>, name: string, primaryKey: string[], columns: Columns) {
  let builder: CreateTableBuilder<string, string> = db.schema.createTable(name);
  for (const [columnName, type] of Object.entries(columns)) {
    const dataType = type.replace("?", "") as ColumnDataType;
    builder = builder.addColumn(columnName, dataType, (column) => (type.endsWith("?") ? column : column.notNull()));
  }
  return builder.addPrimaryKeyConstraint(`${name}_key`, primaryKey);
}

/** Builds a table whose primary key starts with `session_id`, and whose rows are deleted with their session. */
export function createSessionTable(db: Kysely<unknown>, name: string, otherKeyColumns: string[], columns: Columns) {
  const table = createTable(db, name, ["session_id", ...otherKeyColumns], { session_id: "text", ...columns });
  return table.addForeignKeyConstraint(`${name}_session`, ["session_id"], "sessions", ["id"], (key) =>
    key.onDelete("cascade"),
  );
}

export function createIndex(db: Kysely<unknown>, tableName: string, ...columnNames: string[]) {
  return db.schema
    .createIndex(`${tableName}_by_${columnNames.join("_")}`)
    .on(tableName)
    .columns(columnNames);
}
