/** Artifacts, deduplicated by digest. Each one's archive is a row in `files` that is hidden from callers. */

import type { Ownership } from "../../core/auth/access-control.ts";
import { artifactFilesFormat } from "../../core/stored/files.ts";
import { hostListFormat } from "../../core/stored/network.ts";
import { generateId } from "../../platform/ids.ts";
import { type PageRequest, type RowPage, readPage } from "../database/pagination.ts";
import type { Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { deleteFile, type FileRow } from "./files.ts";

export type ArtifactRow = Row<"artifacts">;

/** Describes the contents of an artifact's archive. */
export interface ArtifactManifest {
  digest: string;
  /** The hosts of the URLs in its source files. */
  hosts: string[];
  /** Maps the path of each regular file to whether the file starts with `#!`. */
  files: Record<string, boolean>;
  sizeBytes: number;
}

const selectTenantArtifacts = (store: Store, tenant: string) =>
  store.db.selectFrom("artifacts").selectAll().where("tenant", "=", tenant);

/**
 * Creates an artifact from an uploaded `archive`. If the tenant already has this digest, returns that artifact and
 * deletes `archive`.
 */
export async function createArtifact(
  store: Store,
  owner: Ownership,
  { digest, hosts, files, sizeBytes }: ArtifactManifest,
  archive: FileRow,
): Promise<ArtifactRow> {
  const manifestColumns = {
    digest,
    hosts: hostListFormat.stringify(hosts),
    files: artifactFilesFormat.stringify(files),
    size_bytes: sizeBytes,
  };
  await store.db.transaction().execute(async (db) => {
    const inserted = await db
      .insertInto("artifacts")
      .values({ id: generateId("art"), ...owner, ...manifestColumns, file_id: archive.id, created_at: Date.now() })
      .onConflict((conflict) => conflict.columns(["tenant", "digest"]).doNothing())
      .returning("id")
      .executeTakeFirst();
    if (inserted) await db.updateTable("files").set({ state: "bundle" }).where("id", "=", archive.id).execute();
  });
  const artifact = await selectTenantArtifacts(store, owner.tenant)
    .where("digest", "=", digest)
    .executeTakeFirstOrThrow();
  if (artifact.file_id !== archive.id) await deleteFile(store, archive.id);
  return artifact;
}

export function findArtifact(store: Store, tenant: string, id: string): Promise<ArtifactRow | undefined> {
  return selectTenantArtifacts(store, tenant).where("id", "=", id).executeTakeFirst();
}

export function listArtifacts(store: Store, tenant: string, page: PageRequest): Promise<RowPage<ArtifactRow>> {
  return readPage(selectTenantArtifacts(store, tenant), page);
}

/**
 * Deletes an artifact and its archive. The archive is deleted first: after a crash, an artifact without an archive can
 * be deleted again, but an orphaned archive would never be deleted.
 */
export async function deleteArtifact(store: Store, { id, file_id }: ArtifactRow): Promise<void> {
  await deleteFile(store, file_id);
  await store.db.deleteFrom("artifacts").where("id", "=", id).execute();
}
