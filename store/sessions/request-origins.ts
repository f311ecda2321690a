/**
 * Associates a workflow's logs and traces with the request that caused its work: the create request, or a later one
 * such as a resolve or a delete.
 */

import { getRequestContext, type RequestContext } from "../../platform/telemetry/request-context.ts";
import type { Database, Row } from "../schema/tables.ts";

/** Records the current request, if there is one, as the origin of the session's next workflow activity. */
export async function recordRequestOrigin(db: Database, { id, purpose, revision }: Row<"sessions">): Promise<void> {
  const context = getRequestContext();
  if (!context.requestId) return;
  // A request is attributed to the session that it creates, but not to every session that it changes, as a drain does.
  if (purpose === "session" && revision === 0) context.sessionId ??= id;
  const origin = { request_id: context.requestId, traceparent: context.traceparent ?? null };
  await db
    .insertInto("causes")
    .values({ session_id: id, ...origin })
    .onConflict((conflict) => conflict.column("session_id").doUpdateSet(origin))
    .execute();
}

/** Returns the context of the latest recorded request. Its properties are undefined if there is none. */
export async function findRequestOrigin(db: Database, sessionId: string): Promise<RequestContext> {
  const row = await db.selectFrom("causes").selectAll().where("session_id", "=", sessionId).executeTakeFirst();
  return { requestId: row?.request_id, traceparent: row?.traceparent ?? undefined };
}
