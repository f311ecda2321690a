import { LIVE_PHASES } from "../../core/session/phases.ts";
import { endSession } from "../sessions/lifetime.ts";
import type { Store } from "../store.ts";

/**
 * Ends every live session except callers' sessions that are ready, and returns how many it ended. A database restored
 * from a backup does not record which commands have run since, or which pooled sandboxes have been acquired.
 */
export async function endUnrestorableSessions(store: Store): Promise<number> {
  const sessions = await store.db
    .selectFrom("sessions")
    .select("id")
    .where("phase", "in", LIVE_PHASES)
    .where((eb) => eb.or([eb("phase", "!=", "ready"), eb("purpose", "!=", "session")]))
    .execute();
  for (const { id } of sessions) await endSession(store, id, "restored");
  return sessions.length;
}
