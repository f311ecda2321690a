/** Stored agents. Every version is retained, because a session references a specific one. */

import type { Ownership } from "../../core/auth/access-control.ts";
import type { AgentDefinition } from "../../core/schemas/agents.ts";
import { agentDefinitionFormat } from "../../core/stored/agents.ts";
import { generateId } from "../../platform/ids.ts";
import { updateIfUnchanged } from "../database/optimistic-update.ts";
import { type ListRequest, type RowPage, readFilteredPage } from "../database/pagination.ts";
import type { Database, Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

/** An agent with the definition of one of its versions. */
export type AgentRecord = Row<"agents"> & { definition: AgentDefinition };

const selectTenantAgents = (db: Database, tenant: string) =>
  db.selectFrom("agents").selectAll().where("tenant", "=", tenant);

async function insertAgentVersion(db: Database, row: Row<"agents">, definition: AgentDefinition): Promise<AgentRecord> {
  await db
    .insertInto("agent_versions")
    .values({
      agent_id: row.id,
      version: row.version,
      definition: agentDefinitionFormat.stringify(definition),
      created_at: row.updated_at,
    })
    .execute();
  return { ...row, definition };
}

export async function createAgent(store: Store, owner: Ownership, definition: AgentDefinition): Promise<AgentRecord> {
  const now = Date.now();
  const row = { ...owner, id: generateId("agent"), version: 1, created_at: now, updated_at: now, archived_at: null };
  return store.db.transaction().execute(async (db) => {
    await db.insertInto("agents").values(row).execute();
    return insertAgentVersion(db, row, definition);
  });
}

/** Adds a version to an agent. Returns undefined if the agent has changed since `expected` was read. */
export function updateAgentIfUnchanged(
  store: Store,
  expected: AgentRecord,
  definition: AgentDefinition,
): Promise<AgentRecord | undefined> {
  return store.db.transaction().execute(async (db) => {
    const row = await updateIfUnchanged(db, "agents", expected, { version: expected.version + 1 });
    return row && insertAgentVersion(db, row, definition);
  });
}

/** Returns the agent as it was at `version`, which defaults to the latest. */
export async function findAgentVersion(
  db: Database,
  row: Row<"agents">,
  version = row.version,
): Promise<AgentRecord | undefined> {
  const versionRow = await db
    .selectFrom("agent_versions")
    .selectAll()
    .where("agent_id", "=", row.id)
    .where("version", "=", Math.min(version, row.version + 1))
    .executeTakeFirst();
  return (
    versionRow && {
      ...row,
      version,
      updated_at: version === row.version ? row.updated_at : versionRow.created_at,
      definition: agentDefinitionFormat.parse(versionRow.definition),
    }
  );
}

export async function findAgent(
  db: Database,
  tenant: string,
  id: string,
  version?: number,
): Promise<AgentRecord | undefined> {
  // Most sessions have a plain label in place of an agent ID, so this saves a query.
  if (!id.startsWith("agent_")) return undefined;
  const row = await selectTenantAgents(db, tenant).where("id", "=", id).executeTakeFirst();
  return row && findAgentVersion(db, row, version);
}

export async function listAgents(store: Store, tenant: string, request: ListRequest): Promise<RowPage<AgentRecord>> {
  const { rows, next } = await readFilteredPage(selectTenantAgents(store.db, tenant), request);
  const agents = await Promise.all(rows.map((row) => findAgentVersion(store.db, row)));
  return { rows: agents.filter((agent) => agent !== undefined), next };
}
