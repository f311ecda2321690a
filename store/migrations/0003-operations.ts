import type { Kysely } from "kysely";
import { createIndex, createSessionTable, createTable, OWNED_COLUMNS } from "./builders.ts";

export async function up(db: Kysely<unknown>): Promise<void> {
  const statements = [
    createSessionTable(db, "causes", [], { request_id: "text", traceparent: "text?" }),
    createTable(db, "audit", ["id"], {
      id: "text",
      tenant: "text",
      actor: "text",
      key_id: "text",
      via: "text",
      action: "text",
      session_id: "text?",
      object_id: "text?",
      request_id: "text",
      outcome: "text",
      exit_code: "integer?",
      created_at: "bigint",
      details: "bytea",
    }),
    createIndex(db, "audit", "tenant", "id"),
    createIndex(db, "audit", "tenant", "session_id", "id"),
    createIndex(db, "audit", "created_at"),
    createTable(db, "webhooks", ["id"], {
      ...OWNED_COLUMNS,
      key_id: "text",
      role: "text",
      events: "text",
      created_at: "bigint",
      target: "bytea",
    }),
    createIndex(db, "webhooks", "tenant", "id"),
    // `webhook_id` has no foreign key, because a concurrent deletion of the webhook must not fail a session's
    // transaction.
    createSessionTable(db, "deliveries", ["id"], {
      id: "text",
      webhook_id: "text",
      payload: "text",
      state: "text",
      attempts: "integer",
      due_at: "bigint?",
      last_attempt_at: "bigint?",
      last_status: "integer?",
      last_error: "text?",
      created_at: "bigint",
    }),
    createIndex(db, "deliveries", "webhook_id", "id"),
    createIndex(db, "deliveries", "due_at"),
  ];
  for (const statement of statements) await statement.execute();
}
