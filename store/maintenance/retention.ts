import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { pruneAuditRecords } from "../auth/audit.ts";
import type { Database } from "../schema/tables.ts";
import type { Store } from "../store.ts";

const DAY_MS = 24 * 3600 * 1000;
const MAX_SESSIONS_PER_PRUNE = 50;

/**
 * Deletes one batch of the sessions that ended before `cutoff`, and returns true if it found any. The deletion cascades
 * to a session's other rows. Its files were already released when it ended.
 */
async function pruneSessions(db: Database, cutoff: number): Promise<boolean> {
  const expiredSessions = await db
    .selectFrom("sessions")
    .select("id")
    .where("ended_at", "<", cutoff)
    .orderBy("ended_at")
    .limit(MAX_SESSIONS_PER_PRUNE)
    .execute();
  // Each session has its own transaction, because its logs can be large and SQLite allows only one writer.
  for (const { id } of expiredSessions) {
    await db.transaction().execute(async (transaction) => {
      await transaction.deleteFrom("sessions").where("id", "=", id).execute();
      // If its container still exists on a host that has been unavailable, a reconciler removes it as an orphan.
      await transaction.deleteFrom("sandboxes").where("session_id", "=", id).execute();
    });
    await yieldToEventLoop();
  }
  return expiredSessions.length > 0;
}

/**
 * Deletes the sessions and audit records that are older than `BERTH_RETENTION_DAYS`. Workers may call it concurrently.
 */
export async function applyRetention({ db, retentionDays }: Store, signal?: AbortSignal): Promise<void> {
  if (retentionDays === 0) return;
  const cutoff = Date.now() - retentionDays * DAY_MS;
  for (const pruneBatch of [pruneSessions, pruneAuditRecords]) {
    while (!signal?.aborted && (await pruneBatch(db, cutoff))) await yieldToEventLoop();
  }
}
