import type { ColumnDataType, CreateTableBuilder, Kysely } from "kysely";

type Columns = Record<string, ColumnDataType | `${"text" | "integer" | "bigint" | "bytea"}?`>;

/** A type that ends in `?` may be null. SQLite stores a buffer as it is, whatever the column's type is called. */
function table(db: Kysely<unknown>, name: string, primaryKey: string[], columns: Columns) {
  let builder: CreateTableBuilder<string, string> = db.schema.createTable(name);
  for (const [column, type] of Object.entries(columns)) {
    const dataType = type.replace("?", "") as ColumnDataType;
    builder = builder.addColumn(column, dataType, (added) => (type.endsWith("?") ? added : added.notNull()));
  }
  return builder.addPrimaryKeyConstraint(`${name}_key`, primaryKey);
}

function sessionTable(db: Kysely<unknown>, name: string, restOfKey: string[], columns: Columns) {
  return table(db, name, ["session_id", ...restOfKey], { session_id: "text", ...columns }).addForeignKeyConstraint(
    `${name}_session`,
    ["session_id"],
    "sessions",
    ["id"],
    (key) => key.onDelete("cascade"),
  );
}

const OWNED: Columns = { id: "text", tenant: "text", created_by: "text" };
const VAULT: Columns = {
  ...OWNED,
  display_name: "text?",
  metadata: "text",
  created_at: "bigint",
  updated_at: "bigint",
};

export async function up(db: Kysely<unknown>): Promise<void> {
  const index = (on: string, ...columns: string[]) =>
    db.schema
      .createIndex(`${on}_by_${columns.join("_")}`)
      .on(on)
      .columns(columns);

  const statements = [
    table(db, "installation", ["singleton"], { singleton: "integer", id: "text", hash_key: "bytea" }),
    table(db, "keys", ["id"], {
      ...OWNED,
      owner: "text",
      role: "text",
      max_sessions: "integer?",
      hash: "text",
      hint: "text",
      created_at: "bigint",
      revoked_at: "bigint?",
    }),
    index("keys", "hash").unique(),
    table(db, "vaults", ["id"], VAULT),
    index("vaults", "tenant", "id"),
    table(db, "credentials", ["id"], {
      ...VAULT,
      vault_id: "text",
      secret_name: "text",
      networking: "text",
      secret_value: "bytea",
    }).addForeignKeyConstraint("credentials_vault", ["vault_id"], "vaults", ["id"], (key) => key.onDelete("cascade")),
    index("credentials", "vault_id", "id"),
    table(db, "environments", ["id"], {
      ...OWNED,
      name: "text",
      description: "text?",
      metadata: "text",
      created_at: "bigint",
      updated_at: "bigint",
      config: "bytea",
    }),
    index("environments", "tenant", "id"),
    table(db, "files", ["id"], {
      ...OWNED,
      state: "text",
      filename: "text",
      mime_type: "text",
      size_bytes: "bigint",
      blob_key: "bytea?",
      created_at: "bigint",
    }),
    index("files", "state", "tenant", "id"),
    table(db, "sessions", ["id"], {
      ...OWNED,
      key_id: "text",
      networking: "text",
      need: "text",
      parent_id: "text?",
      environment_id: "text?",
      agent: "text",
      title: "text?",
      metadata: "text",
      idempotency_key: "text?",
      request_hash: "text?",
      phase: "text",
      round: "integer",
      revision: "bigint",
      wake_at: "bigint?",
      error: "text?",
      queued_reason: "text?",
      termination_reason: "text?",
      sandbox_id: "text?",
      idle_timeout_ms: "bigint?",
      created_at: "bigint",
      updated_at: "bigint",
      last_active_at: "bigint",
      ready_at: "bigint?",
      halted_at: "bigint?",
      expires_at: "bigint",
      drain_at: "bigint?",
      ended_at: "bigint?",
    }),
    index("sessions", "tenant", "id"),
    index("sessions", "phase", "id"),
    index("sessions", "wake_at"),
    index("sessions", "tenant", "created_by", "id"),
    index("sessions", "key_id", "ended_at"),
    index("sessions", "tenant", "created_by", "idempotency_key").unique(),
    sessionTable(db, "specs", [], { resources: "text", spec: "bytea" }),
    sessionTable(db, "session_files", ["file_id"], { file_id: "text" }),
    index("session_files", "file_id"),
    sessionTable(db, "session_metadata", ["key"], { key: "text", value: "text" }),
    index("session_metadata", "key", "value", "session_id"),
    sessionTable(db, "steps", ["id"], {
      id: "text",
      position: "integer",
      kind: "text",
      name: "text",
      operation: "text",
      state: "text",
      exit_code: "integer?",
      attempt: "integer",
      first_attempt: "integer",
      ticket: "text?",
      log_offset: "bigint",
      started_at: "bigint?",
      ended_at: "bigint?",
    }),
    index("steps", "session_id", "operation"),
    sessionTable(db, "step_inputs", ["step_id"], { step_id: "text", input: "bytea" }),
    sessionTable(db, "logs", ["step_id", "ends_at"], {
      step_id: "text",
      starts_at: "bigint",
      ends_at: "bigint",
      attempt: "integer",
      bytes: "bytea",
    }),
    sessionTable(db, "events", ["sequence"], { sequence: "integer", type: "text", body: "text", created_at: "bigint" }),
    sessionTable(db, "denials", ["host", "port", "reason"], {
      host: "text",
      port: "integer",
      reason: "text",
      last_at: "bigint",
      reported_at: "bigint",
      events: "integer",
    }),
    table(db, "image_pulls", ["host_id", "digest", "tenant", "name"], {
      host_id: "text",
      digest: "text",
      tenant: "text",
      name: "text",
    }),
    sessionTable(db, "processes", ["id"], {
      id: "text",
      sandbox_id: "text",
      ticket: "text",
      output_limit: "integer",
      idempotency_key: "text?",
      request_hash: "text?",
      state: "text",
      exit: "text?",
      released: "integer",
      created_at: "bigint",
      ended_at: "bigint?",
      details: "bytea",
    }),
    index("processes", "id").unique(),
    index("processes", "state"),
    index("processes", "session_id", "idempotency_key").unique(),
    sessionTable(db, "tokens", ["hash"], { hash: "text", root_hash: "text", caller: "text", expires_at: "bigint" }),
    index("tokens", "hash").unique(),
    table(db, "artifacts", ["id"], {
      ...OWNED,
      digest: "text",
      file_id: "text",
      size_bytes: "bigint",
      created_at: "bigint",
      hosts: "text",
      files: "text",
    }),
    index("artifacts", "tenant", "digest").unique(),
    table(db, "approvals", ["id"], {
      ...OWNED,
      scope: "text",
      scope_hash: "text",
      status: "text",
      created_at: "bigint",
      decided_by: "text?",
      decided_at: "bigint?",
    }),
    index("approvals", "scope_hash").unique(),
    index("approvals", "tenant", "id"),
    table(db, "sandboxes", ["id"], {
      id: "text",
      session_id: "text",
      host_id: "text",
      ended: "integer",
      image_digest: "text?",
      container_id: "text?",
      started_at: "text?",
      pid: "integer?",
      loss: "text?",
      has_commands: "integer",
      was_ready: "integer",
      registries: "text?",
      network: "text",
      network_generation: "integer",
      created_at: "bigint",
      image: "bytea?",
    }),
    index("sandboxes", "ended", "host_id"),
    index("sandboxes", "session_id"),
    table(db, "hosts", ["id"], {
      id: "text",
      name: "text",
      capacity: "integer",
      offers: "text",
      last_seen_at: "bigint",
    }).addColumn("state", "text", (column) => column.notNull().defaultTo("active")),
    table(db, "workers", ["id"], { id: "text", host_id: "text", url: "text", token: "bytea", last_seen_at: "bigint" }),
  ];
  for (const statement of statements) await statement.execute();
}
