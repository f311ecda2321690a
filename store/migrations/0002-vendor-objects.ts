import type { Kysely } from "kysely";
import { createIndex, createSessionTable, createTable, OWNED_COLUMNS } from "./builders.ts";

export async function up(db: Kysely<unknown>): Promise<void> {
  const statements = [
    ...["environments", "vaults", "credentials"].map((name) =>
      db.schema.alterTable(name).addColumn("archived_at", "bigint"),
    ),
    createIndex(db, "environments", "tenant", "name", "id"),
    db.schema.alterTable("files").addColumn("expires_at", "bigint"),
    db.schema.alterTable("files").addColumn("purpose", "text", (column) => column.notNull().defaultTo("user_data")),
    createIndex(db, "files", "expires_at"),
    createTable(db, "agents", ["id"], {
      ...OWNED_COLUMNS,
      version: "integer",
      created_at: "bigint",
      updated_at: "bigint",
      archived_at: "bigint?",
    }),
    createIndex(db, "agents", "tenant", "id"),
    createTable(db, "agent_versions", ["agent_id", "version"], {
      agent_id: "text",
      version: "integer",
      definition: "text",
      created_at: "bigint",
    }),
    createSessionTable(db, "openai_sessions", [], { environment: "text", agent: "text?", attach_hash: "text?" }),
  ];
  for (const statement of statements) await statement.execute();
}
