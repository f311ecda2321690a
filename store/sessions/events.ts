import type { SessionEvent, SessionEventBody } from "../../core/schemas/responses/events.ts";
import { formatEventId } from "../../core/session/events.ts";
import { sessionEventFormat } from "../../core/stored/events.ts";
import { formatTimestamp } from "../../core/timestamps.ts";
import { filterByCreationTime, type ListRequest } from "../database/pagination.ts";
import type { Database } from "../schema/tables.ts";
import type { Store } from "../store.ts";

export interface EventQuery {
  /** The sequence number after which the result starts, in the direction of `order`. */
  cursor: number | undefined;
  order: "asc" | "desc";
  limit: number;
  types?: string[] | undefined;
  created_at?: ListRequest["created_at"];
}

/** Appends to a session's event log. `db` must hold the session's lock, which keeps the sequence numbers contiguous. */
export async function appendEvents(db: Database, sessionId: string, events: SessionEventBody[]): Promise<void> {
  const { lastSequence } = await db
    .selectFrom("events")
    .select(({ fn }) => fn.max<number | null>("sequence").as("lastSequence"))
    .where("session_id", "=", sessionId)
    .executeTakeFirstOrThrow();
  const rows = events.map((event, index) => ({
    session_id: sessionId,
    sequence: (lastSequence ?? 0) + index + 1,
    type: event.type,
    body: sessionEventFormat.stringify(event),
    created_at: Date.now(),
  }));
  await db.insertInto("events").values(rows).execute();
}

export async function readEvents(
  store: Store,
  sessionId: string,
  { cursor, order, limit, types, created_at }: EventQuery,
): Promise<SessionEvent[]> {
  let query = store.db.selectFrom("events").selectAll().where("session_id", "=", sessionId);
  if (cursor !== undefined) query = query.where("sequence", order === "asc" ? ">" : "<", cursor);
  if (types) query = query.where("type", "in", types);
  const rows = await filterByCreationTime(query, created_at).orderBy("sequence", order).limit(limit).execute();
  return rows.map((row) => ({
    id: formatEventId(sessionId, row.sequence),
    ...sessionEventFormat.parse(row.body),
    processed_at: formatTimestamp(row.created_at),
  }));
}
