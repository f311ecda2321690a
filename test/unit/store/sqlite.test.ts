import { type DisposableTempDir, mkdtempDisposableSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sql } from "kysely";
import { isStoreUnavailableError } from "../../../store/database/open.ts";
import { openSqlite } from "../../../store/database/sqlite.ts";
import type { Database } from "../../../store/schema/tables.ts";

let directory: DisposableTempDir;
let path: string;
let db: Database;

beforeEach(async () => {
  directory = mkdtempDisposableSync(join(tmpdir(), "berth-sqlite-"));
  path = join(directory.path, "berth.db");
  ({ db } = await openSqlite(path));
});

afterEach(async () => {
  await db.destroy();
  directory.remove();
});

test.each([
  ["journal_mode", "wal"],
  ["synchronous", 2],
  ["foreign_keys", 1],
  ["busy_timeout", 10_000],
  ["cache_size", -16_000],
])("sets pragma %s to %s", async (name, expected) => {
  const { rows } = await sql`pragma ${sql.raw(name)}`.execute(db);
  expect(Object.values(rows[0])).toEqual([expected]);
});

test("creates a database file that only its owner can read", () => {
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("reports the number of affected rows", async () => {
  await db
    .insertInto("locks")
    .values([{ name: "a" }, { name: "b" }])
    .execute();
  expect((await db.deleteFrom("locks").executeTakeFirst()).numDeletedRows).toBe(2n);
});

test("returns the rows of an INSERT with a RETURNING clause", async () => {
  expect(await db.insertInto("locks").values({ name: "a" }).returningAll().execute()).toEqual([{ name: "a" }]);
});

test("binds a BLOB that is the first parameter", async () => {
  const { rows } = await sql`select ${Buffer.of(0, 255)} as bytes`.execute(db);
  expect([...rows[0].bytes]).toEqual([0, 255]);
});

test("omits row locks from a SELECT", async () => {
  expect(await db.selectFrom("locks").selectAll().forShare().execute()).toEqual([]);
});

test("reports a full database as unavailable, with the original error and without partial writes", async () => {
  await sql`pragma max_page_count = 1`.execute(db);
  const error = await db
    .transaction()
    .execute(async (transaction) => {
      await transaction.insertInto("locks").values({ name: "small" }).execute();
      await transaction
        .insertInto("locks")
        .values({ name: "x".repeat(1_000_000) })
        .execute();
    })
    .catch((error) => error);
  expect(error.message).toBe("database or disk is full");
  expect(isStoreUnavailableError(error)).toBe(true);
  expect(await db.selectFrom("locks").selectAll().execute()).toEqual([]);
});

test("does not report an unrelated error as unavailable", () => {
  expect(isStoreUnavailableError(new Error("database is locked"))).toBe(false);
});
