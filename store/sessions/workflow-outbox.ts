/** Delivers the outbox entries that `SessionTransaction.notifyWorkflow` records in `sessions.wake_at`. */

import type { SessionWorkflowClient } from "../../platform/temporal/session-workflow-client.ts";
import type { Store } from "../store.ts";
import type { SessionRow } from "./transaction.ts";

type OutboxEntry = Pick<SessionRow, "id" | "phase" | "wake_at">;

/** Starts or signals the session's workflow, and then clears the entry. */
export async function deliverOutboxEntry(
  store: Store,
  workflows: SessionWorkflowClient,
  entry: OutboxEntry,
): Promise<void> {
  if (entry.wake_at === null) return;
  await workflows.startOrSignal(entry);
  // A newer entry is not cleared, because the workflow may have read the session before that entry's change.
  await store.db
    .updateTable("sessions")
    .set({ wake_at: null })
    .where("id", "=", entry.id)
    .where("wake_at", "=", entry.wake_at)
    .execute();
}

/** Returns the entries that have not been delivered. */
export function listOutboxEntries(store: Store): Promise<OutboxEntry[]> {
  return store.db.selectFrom("sessions").select(["id", "phase", "wake_at"]).where("wake_at", ">=", 0).execute();
}
