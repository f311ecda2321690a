import {
  type ColumnDefinitionNode,
  DataTypeNode,
  HandleEmptyInListsPlugin,
  Kysely,
  type KyselyPlugin,
  OperationNodeTransformer,
  PostgresDialect,
  type QueryId,
  RawNode,
  replaceWithNoncontingentExpression,
  sql,
} from "kysely";
import type pg from "pg";
import { getErrorMessage } from "../../core/errors.ts";
import { runMigrations } from "../migrations/index.ts";
import type { Tables } from "../schema/tables.ts";
import type { DatabaseConnection } from "./connection.ts";
import { PostgresChangeNotifier } from "./postgres-notifier.ts";
import { createPostgresPool } from "./postgres-pool.ts";

/** Detects a server that has become unreachable without closing its connections. */
const QUERY_TIMEOUT_MS = 45_000;

/** Matches SQLite: text is sorted by bytes regardless of the database's locale, and every integer has 64 bits. */
const COLUMN_TYPE_OVERRIDES: Record<string, string> = { text: 'text collate "C"', integer: "bigint" };

class ColumnTypeTransformer extends OperationNodeTransformer {
  protected override transformColumnDefinition(node: ColumnDefinitionNode, queryId?: QueryId): ColumnDefinitionNode {
    const type = DataTypeNode.is(node.dataType) && COLUMN_TYPE_OVERRIDES[node.dataType.dataType];
    return super.transformColumnDefinition(type ? { ...node, dataType: RawNode.createWithSql(type) } : node, queryId);
  }
}

const columnTypePlugin: KyselyPlugin = {
  transformQuery: ({ node }) => new ColumnTypeTransformer().transformNode(node),
  transformResult: async ({ result }) => result,
};

/** SQLite accepts `in ()`, and PostgreSQL does not. */
const emptyListPlugin = new HandleEmptyInListsPlugin({ strategy: replaceWithNoncontingentExpression });

function createKysely(config: pg.PoolConfig, ...plugins: KyselyPlugin[]) {
  const dialect = new PostgresDialect({ pool: createPostgresPool(config) });
  return new Kysely<Tables>({ dialect, plugins: [emptyListPlugin, ...plugins] });
}

/**
 * Checks the database's settings and migrates it. Kysely migrates in one transaction under an advisory lock, so
 * replicas that start concurrently migrate one at a time.
 */
async function checkAndMigrate(config: pg.ClientConfig): Promise<void> {
  const db = createKysely(config, columnTypePlugin);
  try {
    const { encoding, schema } = await db
      .selectNoFrom([
        sql<string>`current_setting('server_encoding')`.as("encoding"),
        sql<string | null>`current_schema()`.as("schema"),
      ])
      .executeTakeFirstOrThrow();
    if (encoding !== "UTF8") throw new Error(`the database's encoding is ${encoding}, but must be UTF8`);
    if (!schema) throw new Error("no schema on the role's search_path exists");
    await runMigrations(db, schema);
  } catch (error) {
    throw new Error(`BERTH_DATABASE_URL: ${getErrorMessage(error)}`);
  } finally {
    await db.destroy();
  }
}

/** Opens and migrates the PostgreSQL database at `url`. */
export async function openPostgres(url: string, maxConnections: number): Promise<DatabaseConnection> {
  // The driver would parse part of a password with an unescaped / ? or # as the host name, and quote it in errors.
  if (!URL.canParse(url.replace("@/", "@localhost/")) || /^[^?]*\/\/[^/]*\/[^?]*@|#/.test(url))
    throw new Error("BERTH_DATABASE_URL: is not a valid URL; percent-encode any / ? or # in its password");
  const migrationConfig = {
    connectionString: url,
    fallback_application_name: "berth",
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
  };
  await checkAndMigrate(migrationConfig);
  const config = { ...migrationConfig, query_timeout: QUERY_TIMEOUT_MS };
  return {
    db: createKysely({ ...config, max: maxConnections }),
    openNotifier: (listener) => new PostgresChangeNotifier(config, listener),
  };
}
