/** The descriptive fields of a session that a caller can change: its title, its metadata and whether it is archived. */

import { patchMetadata } from "../../core/config/patch.ts";
import type { UpdateSessionRequest } from "../../core/schemas/requests.ts";
import { type Metadata, metadataFormat } from "../../core/stored/common.ts";
import type { Database } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import type { SessionTransaction } from "./transaction.ts";

/** Inserts the `session_metadata` rows on which session lists filter. */
export async function indexSessionMetadata(db: Database, sessionId: string, metadata: Metadata): Promise<void> {
  const rows = Object.entries(metadata).map(([key, value]) => ({ session_id: sessionId, key, value }));
  if (rows.length > 0) await db.insertInto("session_metadata").values(rows).execute();
}

/** Replaces a session's metadata and its index rows. */
export async function setSessionMetadata(transaction: SessionTransaction, metadata: Metadata): Promise<void> {
  const { db, session } = transaction;
  await transaction.updateSession({ metadata: metadataFormat.stringify(metadata) });
  await db.deleteFrom("session_metadata").where("session_id", "=", session.id).execute();
  await indexSessionMetadata(db, session.id, metadata);
}

/** Applies an update request, and emits `session.updated` unless the request is empty. */
export async function updateTitleAndMetadata(
  transaction: SessionTransaction,
  { title, metadata: patch }: UpdateSessionRequest,
): Promise<void> {
  if (title === undefined && patch === undefined) return;
  const metadata =
    patch === undefined ? undefined : patchMetadata(metadataFormat.parse(transaction.session.metadata), patch);
  if (metadata) await setSessionMetadata(transaction, metadata);
  await transaction.updateSession({ title });
  await transaction.emitEvents({ type: "session.updated", title, metadata });
}

/**
 * Archives a session, which only hides it from lists. It is the only field of an ended session that a caller can
 * change.
 */
export async function markSessionArchived(store: Store, sessionId: string): Promise<void> {
  await store.db
    .updateTable("sessions")
    .set({ archived_at: Date.now() })
    .where("id", "=", sessionId)
    .where("archived_at", "is", null)
    .execute();
}
