/** Fills a store with clones of one ended session, for tests and benchmarks that need many rows. */
import { CompiledQuery } from "kysely";
import { readSettings } from "../../platform/config/settings.ts";
import type { Database } from "../../store/schema/tables.ts";
import { closeStore, openStore } from "../../store/store.ts";
import type { Installation } from "./installation.ts";

/** Limits how long one statement holds SQLite's write lock, which blocks the worker. */
const CLONES_PER_STATEMENT = 2000;

/** Clone numbers start here, so that all have the same number of digits and their IDs sort in numeric order. */
const FIRST_CLONE_NUMBER = 1_000_000;

/** The metadata key whose value is the clone number. */
export const UNIQUE_METADATA_KEY = "run";

/** Builds an ID prefix that sorts before every ID that Berth generates. */
const buildIdPrefix = (kind: string) => `${kind}_${"0".repeat(19)}`;

/** Returns the value of `UNIQUE_METADATA_KEY` in the clone at `index`. */
export const formatCloneNumber = (index: number) => String(FIRST_CLONE_NUMBER + index);

/** Returns the session ID of the clone at `index`. */
export const formatCloneId = (index: number) => buildIdPrefix("sesn") + formatCloneNumber(index);

/** Builds the SQL expression for a column's value in clone number `n`. */
function buildColumnExpression(table: string, column: string): string {
  const buildIdExpression = (kind: string) => `'${buildIdPrefix(kind)}' || cast(n as text)`;
  const qualifiedName = `${table}.${column}`;
  if (column === "session_id" || qualifiedName === "sessions.id") return buildIdExpression("sesn");
  if (column === "sandbox_id" || qualifiedName === "sandboxes.id") return buildIdExpression("sbx");
  if (qualifiedName === "session_metadata.value")
    return `case "key" when '${UNIQUE_METADATA_KEY}' then cast(n as text) else "value" end`;
  return `"${column}"`;
}

const executeSql = (db: Database, statement: string) => db.executeQuery(CompiledQuery.raw(statement));

/** Inserts `cloneCount` copies of the session's rows into every table that stores them. */
export async function cloneSession(berth: Installation, sessionId: string, cloneCount: number): Promise<void> {
  const store = await openStore(readSettings(berth.env));
  const { db } = store;
  const allTables = await db.introspection.getTables();
  const sessionTables = [
    ...allTables.filter(({ name }) => name === "sessions"),
    // An audit entry references a session but is not part of it.
    ...allTables.filter(({ name, columns }) => name !== "audit" && columns.some(({ name }) => name === "session_id")),
  ];
  for (let offset = 0; offset < cloneCount; offset += CLONES_PER_STATEMENT) {
    const firstNumber = FIRST_CLONE_NUMBER + offset;
    const lastNumber = FIRST_CLONE_NUMBER + Math.min(offset + CLONES_PER_STATEMENT, cloneCount) - 1;
    for (const { name: table, columns } of sessionTables) {
      const columnNames = columns.filter(({ isAutoIncrementing }) => !isAutoIncrementing).map(({ name }) => name);
      await executeSql(
        db,
        `with recursive numbers(n) as (select ${firstNumber} union all select n + 1 from numbers where n < ${lastNumber})
         insert into "${table}" (${columnNames.map((name) => `"${name}"`)})
         select ${columnNames.map((name) => buildColumnExpression(table, name))} from numbers, "${table}"
         where ${table === "sessions" ? "id" : "session_id"} = '${sessionId}'`,
      );
    }
  }
  // Autovacuum would have collected planner statistics if the rows had been inserted gradually.
  if (berth.env.BERTH_DATABASE_URL?.startsWith("postgres")) await executeSql(db, "analyze");
  await closeStore(store);
}
