/** Uploaded files. A row holds a file's metadata and its encryption key; the blob store holds its content. */

import type { Readable } from "node:stream";
import { StoreUnavailableError } from "../../core/errors.ts";
import { type BlobKey, blobKeyFormat } from "../../core/stored/files.ts";
import { generateId } from "../../platform/ids.ts";
import { type PageRequest, type RowPage, readPage } from "../database/pagination.ts";
import { EncryptedField } from "../schema/encrypted-field.ts";
import type { Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

export type FileRow = Row<"files">;

export interface FileOptions {
  /** The time from the start of the upload until the file expires. By default it never does. */
  ttlSeconds?: number | undefined;
  purpose?: FileRow["purpose"];
}

/** An upload that is still incomplete after this long is assumed to belong to a process that crashed. */
const ABANDONED_UPLOAD_AGE_MS = 24 * 3600 * 1000;

/** A request that found a file just before it expired has this long to create the session that retains it. */
const EXPIRY_GRACE_MS = 600_000;

const blobKeyField = new EncryptedField("blob_key", blobKeyFormat);

/**
 * Stores an upload. The row is inserted first, so that a crash cannot leave a blob that no row references.
 *
 * @param getOptions Called after `content` has been written. It can throw to reject the upload.
 */
export async function createFile(
  store: Store,
  attributes: Pick<FileRow, "tenant" | "created_by" | "filename" | "mime_type">,
  content: Readable,
  getOptions: () => Promise<FileOptions>,
): Promise<FileRow> {
  const id = generateId("file");
  const upload = { ...attributes, id, state: "uploading", size_bytes: 0, created_at: Date.now() } as const;
  await store.db.insertInto("files").values(upload).execute();
  try {
    const { size, key } = await store.blobs.write(id, content);
    const { ttlSeconds, purpose } = await getOptions();
    return await store.db
      .updateTable("files")
      .set({
        purpose,
        expires_at: ttlSeconds && upload.created_at + ttlSeconds * 1000,
        state: "stored",
        size_bytes: size,
        blob_key: blobKeyField.encrypt(store.keyring, upload, key),
      })
      .where("id", "=", id)
      .returningAll()
      .executeTakeFirstOrThrow();
  } catch (error) {
    await deleteFile(store, id);
    throw error;
  }
}

const selectStoredFiles = (store: Store, tenant: string) =>
  store.db
    .selectFrom("files")
    .selectAll()
    .where("state", "=", "stored")
    .where("tenant", "=", tenant)
    .where((eb) => eb.or([eb("expires_at", "is", null), eb("expires_at", ">", Date.now())]));

/** Returns the tenant's files with these `ids`, except those that are incomplete, deleted or expired. */
export async function findFiles(store: Store, tenant: string, ids: string[]): Promise<FileRow[]> {
  return ids.length > 0 ? selectStoredFiles(store, tenant).where("id", "in", ids).execute() : [];
}

export async function listFiles(
  store: Store,
  tenant: string,
  { ids, purpose, ...page }: PageRequest & { ids?: string[] | undefined; purpose?: string | undefined },
): Promise<RowPage<FileRow>> {
  if (ids?.length === 0) return { rows: [], next: null };
  let query = selectStoredFiles(store, tenant);
  if (ids) query = query.where("id", "in", ids);
  // A caller can filter on any purpose. One that no file can have matches nothing.
  if (purpose) query = query.where("purpose", "=", purpose as FileRow["purpose"]);
  return readPage(query, page);
}

/** Returns a file that a session retains, even if it has since been deleted or has expired. */
export function getRetainedFile(store: Store, id: string): Promise<FileRow> {
  return store.db.selectFrom("files").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

export function getBlobKey(store: Store, file: FileRow): BlobKey {
  if (!file.blob_key) throw new Error(`file ${file.id} has no blob_key, because its upload did not complete`);
  return blobKeyField.decrypt(store.keyring, file, file.blob_key);
}

/** Returns a stream of the file's decrypted content. */
export function openFileStream(store: Store, file: FileRow): Readable {
  return store.blobs.read(file.id, getBlobKey(store, file));
}

/** Marks a file as deleted, and removes its blob unless a session retains it. */
export async function deleteFile(store: Store, id: string): Promise<void> {
  await store.db.updateTable("files").set({ state: "deleted" }).where("id", "=", id).execute();
  try {
    await purgeFiles(store);
  } catch (error) {
    // The deletion succeeds even if S3 is unavailable. A reconciler removes the blob later.
    if (!(error instanceof StoreUnavailableError)) throw error;
  }
}

/** Removes the blobs and rows of the deleted, abandoned and expired files that no session retains. */
export async function purgeFiles(store: Store): Promise<void> {
  const purgeableFiles = await store.db
    .selectFrom("files")
    .select("id")
    .where((eb) =>
      eb.or([
        eb("state", "=", "deleted"),
        eb("state", "=", "uploading").and("created_at", "<", Date.now() - ABANDONED_UPLOAD_AGE_MS),
        eb("expires_at", "<", Date.now() - EXPIRY_GRACE_MS),
      ]),
    )
    .where((eb) =>
      eb.not(eb.exists(eb.selectFrom("session_files").select("file_id").whereRef("file_id", "=", "files.id"))),
    )
    .execute();
  for (const { id } of purgeableFiles) {
    await store.blobs.remove(id);
    await store.db.deleteFrom("files").where("id", "=", id).execute();
  }
}
