/** Adapts `node:sqlite` to Kysely's SQLite dialect. */
import type { DatabaseSync, SQLInputValue, StatementSync } from "node:sqlite";
import {
  type SelectModifierNode,
  type SqliteDatabase,
  SqliteDialect,
  SqliteQueryCompiler,
  type SqliteStatement,
} from "kysely";

const MAX_CACHED_STATEMENTS = 500;

/** Omits `for share` and `for update`, which SQLite lacks: a transaction that has written locks the whole database. */
class NoRowLockQueryCompiler extends SqliteQueryCompiler {
  protected override visitSelectModifier(node: SelectModifierNode): void {
    if (node.modifier !== "ForShare" && node.modifier !== "ForUpdate") super.visitSelectModifier(node);
  }
}

function adaptStatement(statement: StatementSync): SqliteStatement {
  return {
    reader: statement.columns().length > 0,
    all: (parameters: readonly SQLInputValue[]) => statement.all(...parameters),
    run: (parameters: readonly SQLInputValue[]) => statement.run(...parameters),
    iterate: (parameters: readonly SQLInputValue[]) => statement.iterate(...parameters),
  };
}

/** Caches prepared statements by their SQL text, because preparing a statement takes longer than running it. */
function adaptDatabase(database: DatabaseSync): SqliteDatabase {
  const statementCache = new Map<string, SqliteStatement>();
  return {
    close: () => database.close(),
    // Kysely reads this to detect that SQLite has rolled a transaction back after an error such as SQLITE_FULL.
    get inTransaction() {
      return database.isTransaction;
    },
    prepare(sqlText) {
      if (statementCache.size > MAX_CACHED_STATEMENTS) statementCache.clear();
      return statementCache.getOrInsertComputed(sqlText, () => adaptStatement(database.prepare(sqlText)));
    },
  };
}

/**
 * A Kysely dialect over one open `node:sqlite` connection. Rows have a null prototype, and a BLOB is a `Uint8Array`.
 */
export class NodeSqliteDialect extends SqliteDialect {
  constructor(database: DatabaseSync) {
    super({ database: adaptDatabase(database) });
  }

  override createQueryCompiler() {
    return new NoRowLockQueryCompiler();
  }
}
