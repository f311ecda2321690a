/** Reads and lists sessions. */

import { sql } from "kysely";
import type { Caller } from "../../core/auth/access-control.ts";
import { LIVE_PHASES, type Phase } from "../../core/session/phases.ts";
import type { Metadata } from "../../core/stored/common.ts";
import { agentReferenceFormat, sessionResourcesFormat } from "../../core/stored/session.ts";
import { filterByAccess } from "../auth/access-filter.ts";
import { type ListRequest, type RowPage, readFilteredPage } from "../database/pagination.ts";
import { type AgentRecord, findAgent } from "../resources/agents.ts";
import type { SandboxRow } from "../sandboxes/sandboxes.ts";
import type { Store } from "../store.ts";
import { listCurrentResources, type SessionResource } from "./session-resources.ts";
import type { StepRow } from "./steps.ts";
import type { SessionRow } from "./transaction.ts";

/** A session with the related rows that its response includes. */
export interface SessionRecord {
  session: SessionRow;
  steps: StepRow[];
  resources: SessionResource[];
  /** Undefined if the session's agent is a plain label. */
  agent: AgentRecord | undefined;
  sandbox: Pick<SandboxRow, "container_id" | "host_id" | "image_digest" | "warm"> | undefined;
}

export interface SessionFilter {
  phases?: Phase[] | undefined;
  host?: string | undefined;
  environment_id?: string | undefined;
  agent_id?: string | undefined;
  agent_version?: number | undefined;
  metadata?: Metadata;
}

/** Up to this many metadata matches are faster to fetch and sort than to find by scanning sessions in list order. */
const MAX_SELECTIVE_MATCHES = 2000;

export function findSession(store: Store, id: string): Promise<SessionRow | undefined> {
  return store.db.selectFrom("sessions").selectAll().where("id", "=", id).executeTakeFirst();
}

/**
 * Returns the records in the order of `ids`. It reads one snapshot, so a session's phase is consistent with its steps.
 */
export async function readSessionRecords(store: Store, ids: string[]): Promise<SessionRecord[]> {
  if (ids.length === 0) return [];
  const snapshot = store.db.transaction().setIsolationLevel("repeatable read");
  return snapshot.execute(async (db) => {
    const rows = await db
      .selectFrom("sessions")
      .innerJoin("specs", "specs.session_id", "sessions.id")
      .leftJoin("sandboxes", "sandboxes.id", "sessions.sandbox_id")
      .selectAll("sessions")
      .select(["specs.resources", "container_id", "image_digest", "warm"])
      .where("sessions.id", "in", ids)
      .execute();
    const recordsById = new Map<string, SessionRecord>();
    for (const { resources, container_id, image_digest, warm, ...session } of rows) {
      const { host_id } = session;
      const agentReference = agentReferenceFormat.parse(session.agent);
      recordsById.set(session.id, {
        session,
        steps: [],
        resources: listCurrentResources(session, sessionResourcesFormat.parse(resources)),
        sandbox: host_id === null || warm === null ? undefined : { container_id, host_id, image_digest, warm },
        agent: await findAgent(db, session.tenant, agentReference.id, agentReference.version),
      });
    }
    const steps = await db.selectFrom("steps").selectAll().where("session_id", "in", ids).orderBy("position").execute();
    for (const step of steps) recordsById.get(step.session_id)?.steps.push(step);
    return ids.flatMap((id) => recordsById.get(id) ?? []);
  });
}

/** Builds a query for the IDs of the sessions that `caller` can access and that match `filter`. */
export async function selectSessions({ db }: Store, caller: Caller, filter: SessionFilter) {
  const { phases, host, environment_id, agent_id, agent_version, metadata = {} } = filter;
  let query = filterByAccess(caller, db.selectFrom("sessions").select("id")).where("purpose", "=", "session");
  if (phases?.includes("terminated")) query = query.where("phase", "in", phases);
  // Few sessions are live, so a subquery on the phase index is faster than a scan in list order.
  else if (phases) query = query.where("id", "in", db.selectFrom("sessions").select("id").where("phase", "in", phases));
  if (environment_id) query = query.where("environment_id", "=", environment_id);
  if (agent_id) {
    // The column is always written as {id, version}, so a prefix comparison works without database-specific JSON
    // functions.
    const prefix = `{"id":${JSON.stringify(agent_id)},"version":${agent_version ? `${agent_version}}` : ""}`;
    query = query.where(sql<string>`substr(agent, 1, ${sql.lit([...prefix].length)})`, "=", prefix);
  }
  if (host) query = query.where("host_id", "=", host);
  for (const [key, value] of Object.entries(metadata)) {
    const matchingIds = db
      .selectFrom("session_metadata")
      .select("session_id")
      .where("key", "=", key)
      .where("value", "=", value);
    const hasManyMatches = Boolean(await matchingIds.offset(MAX_SELECTIVE_MATCHES).limit(1).executeTakeFirst());
    query = hasManyMatches
      ? query.where((eb) => eb.exists(matchingIds.where("session_id", "=", sql.ref<string>("sessions.id"))))
      : query.where("id", "in", matchingIds);
  }
  return query;
}

export async function listSessions(
  store: Store,
  caller: Caller,
  filter: SessionFilter,
  request: ListRequest,
): Promise<RowPage<SessionRecord>> {
  const { rows, ...cursors } = await readFilteredPage(await selectSessions(store, caller, filter), request);
  const ids = rows.map(({ id }) => id);
  return { rows: await readSessionRecords(store, ids), ...cursors };
}

/** Returns every session that has not ended, including internal ones. */
export function listLiveSessions(store: Store): Promise<Pick<SessionRow, "id" | "phase" | "parent_id">[]> {
  return store.db
    .selectFrom("sessions")
    .select(["id", "phase", "parent_id"])
    .where("phase", "in", LIVE_PHASES)
    .execute();
}
