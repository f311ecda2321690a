import type { ImageInfo } from "../../core/exec/context.ts";
import { imageInfoFormat } from "../../core/stored/sandbox.ts";
import { EncryptedField } from "../schema/encrypted-field.ts";
import type { Row } from "../schema/tables.ts";
import type { SessionRow } from "../sessions/transaction.ts";
import type { Store } from "../store.ts";

export type SandboxRow = Row<"sandboxes">;

/** Image info is encrypted because an image's environment variables can be confidential. */
const imageField = new EncryptedField("image", imageInfoFormat);

/** Returns the values of the sandbox columns that record `image`. */
export function buildImageColumns(store: Store, { tenant }: SessionRow, { id }: SandboxRow, image: ImageInfo) {
  return { image: imageField.encrypt(store.keyring, { tenant, id }, image), image_digest: image.digest || null };
}

/** Decrypts a sandbox's image info. Throws if its image has not been resolved yet. */
export function getSandboxImage(store: Store, { tenant }: SessionRow, { id, image }: SandboxRow): ImageInfo {
  if (!image) throw new Error(`the image of sandbox ${id} has not been resolved yet`);
  return imageField.decrypt(store.keyring, { tenant, id }, image);
}

export function findSandbox(store: Store, id: string | null): Promise<SandboxRow | undefined> {
  return store.db.selectFrom("sandboxes").selectAll().where("id", "=", id).executeTakeFirst();
}

/** Returns all of a session's sandboxes, including those that were replaced. */
export function listSessionSandboxes(store: Store, sessionId: string): Promise<SandboxRow[]> {
  return store.db.selectFrom("sandboxes").selectAll().where("session_id", "=", sessionId).execute();
}

export function listLiveSandboxes(store: Store, hostId: string): Promise<SandboxRow[]> {
  return store.db.selectFrom("sandboxes").selectAll().where("ended", "=", 0).where("host_id", "=", hostId).execute();
}

/** Returns the attempts of the started background services on a host whose exit would fail their session. */
export function listWatchedServices(store: Store, hostId: string) {
  return store.db
    .selectFrom("sandboxes")
    .innerJoin("sessions", "sessions.id", "sandboxes.session_id")
    .innerJoin("steps", "steps.session_id", "sessions.id")
    .select(["sessions.id as sessionId", "sessions.round", "steps.id as stepId", "steps.attempt"])
    .where("sandboxes.ended", "=", 0)
    .where("sandboxes.host_id", "=", hostId)
    .where("sandboxes.loss", "is", null)
    .where("steps.operation", "=", "startService")
    .where("steps.state", "=", "succeeded")
    .where((eb) => eb.or([eb("sessions.phase", "=", "ready"), eb("sessions.phase", "=", "initializing")]))
    .execute();
}
