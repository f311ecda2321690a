/** Synchronous SQL access to a Berth database, for state that the API does not expose. Parameters are written `?`. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import { POSTGRES_BIN } from "./server-binaries.ts";

const BUSY_TIMEOUT_MS = 5000;

/** Runs one statement on a new connection to the SQLite file at `path`, and returns its rows. */
export function querySqlite<Row>(path: string, statement: string, values: SQLInputValue[] = []): Row[] {
  using database = new DatabaseSync(path, { timeout: BUSY_TIMEOUT_MS });
  const rows = database.prepare(statement).all(...values);
  // node:sqlite returns rows with a null prototype, which `toStrictEqual` distinguishes from object literals.
  return rows.map((row) => ({ ...row }) as Row);
}

/** Runs one statement on the PostgreSQL database at `url`. It uses `psql`, because `pg` has no synchronous API. */
export function queryWithPsql<Row>(url: string, statement: string, values: SQLInputValue[] = []): Row[] {
  let parameterIndex = 0;
  const sql = statement.replaceAll("?", () => `:'v${parameterIndex++}'`);
  const input = /^\s*select/.test(sql) ? `select json_agg(result) from (${sql}) result` : sql;
  const variables = ["ON_ERROR_STOP=1", ...values.map((value, index) => `v${index}=${value}`)];
  const args = ["-XAtq", ...variables.map((variable) => `--set=${variable}`), url];
  return JSON.parse(execFileSync(join(POSTGRES_BIN, "psql"), args, { input }).toString().trim() || "[]");
}
