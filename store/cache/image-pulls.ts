/**
 * Records which images were pulled with a tenant's registry credentials, because all tenants share an engine's images.
 */
import type { Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

export type ImagePullRow = Row<"image_pulls">;

/** The `digest` of a pull that is not known to have finished. */
export const PENDING_PULL_DIGEST = "";

/** Returns a host's pulls of `digest`, and its pending pulls, any of which could have produced that digest. */
export function listImagePulls(store: Store, hostId: string, digest: string): Promise<ImagePullRow[]> {
  return store.db
    .selectFrom("image_pulls")
    .selectAll()
    .where("host_id", "=", hostId)
    .where("digest", "in", [digest, PENDING_PULL_DIGEST])
    .execute();
}

export async function recordImagePull(store: Store, pull: ImagePullRow): Promise<void> {
  await store.db
    .insertInto("image_pulls")
    .values(pull)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export async function deleteImagePull(store: Store, pull: ImagePullRow): Promise<void> {
  await store.db
    .deleteFrom("image_pulls")
    .where((eb) => eb.and(pull))
    .execute();
}
