/** The connections and DNS lookups that a session's network policy denied. */

import { formatNetworkDenial, type NetworkDenial } from "../../core/network/policy.ts";
import type { Database } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { ignoreSupersededError, withSessionTransaction } from "./transaction.ts";

/** A repeated denial within this window emits no new event, so two workers that report the same one emit only one. */
const DEDUPLICATION_WINDOW_MS = 2000;
/** The limit for one session. */
const MAX_DENIAL_EVENTS = 1000;
const MAX_DENIALS_PER_ERROR = 10;

const selectDenials = (db: Database, sessionId: string) => db.selectFrom("denials").where("session_id", "=", sessionId);

/** Records denials, each with its time `at` in epoch milliseconds, and emits their `session.network_denied` events. */
export async function recordDenials(
  store: Store,
  sessionId: string,
  denials: (NetworkDenial & { at: number })[],
): Promise<void> {
  await withSessionTransaction(store, sessionId, async (transaction) => {
    const existingRows = await selectDenials(transaction.db, sessionId).selectAll().execute();
    let eventCount = existingRows.reduce((sum, row) => sum + row.events, 0);
    for (const { at: deniedAt, ...denial } of denials) {
      const key = { session_id: sessionId, host: denial.host, port: denial.port ?? 0, reason: denial.reason };
      const existing = existingRows.find(
        ({ host, port, reason }) => host === key.host && port === key.port && reason === key.reason,
      );
      const lastReportedAt = existing?.reported_at ?? 0;
      const shouldEmit = eventCount < MAX_DENIAL_EVENTS && deniedAt - lastReportedAt >= DEDUPLICATION_WINDOW_MS;
      if (!shouldEmit && !existing) continue;
      const values = {
        last_at: Math.max(deniedAt, existing?.last_at ?? 0),
        reported_at: shouldEmit ? deniedAt : lastReportedAt,
        events: (existing?.events ?? 0) + Number(shouldEmit),
      };
      await transaction.db
        .insertInto("denials")
        .values({ ...key, ...values })
        .onConflict((conflict) => conflict.columns(["session_id", "host", "port", "reason"]).doUpdateSet(values))
        .execute();
      if (!shouldEmit) continue;
      eventCount++;
      const message = `denied ${formatNetworkDenial(denial)}`;
      await transaction.emitEvents({ type: "session.network_denied", ...denial, message });
    }
  }).catch(ignoreSupersededError);
}

/** Returns the most recent denials at or after `startTime` (epoch milliseconds), as many as a session's error lists. */
export async function listDenialsSince(db: Database, sessionId: string, startTime: number): Promise<NetworkDenial[]> {
  const rows = await selectDenials(db, sessionId)
    .select(["host", "port", "reason"])
    .where("last_at", ">=", startTime)
    .orderBy("last_at", "desc")
    .limit(MAX_DENIALS_PER_ERROR)
    .execute();
  return rows.map(({ host, port, reason }) => ({ host, port: port || null, reason }));
}
