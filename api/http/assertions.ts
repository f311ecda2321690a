/** Preconditions on stored objects. Each one throws the `ApiError` that the caller receives. */
import { type Caller, canAccess, type Ownership } from "../../core/auth/access-control.ts";
import { ApiError } from "../../core/errors.ts";

/** Returns `item`, or throws a 404 error that names `objectType` and `id` if `item` is undefined. */
export function requireFound<Item>(item: Item | undefined, objectType: string, id: string): Item {
  if (item !== undefined) return item;
  throw new ApiError(
    objectType === "environment" ? "environment_not_found" : "not_found",
    `There is no ${objectType} ${id.slice(0, 128)}.`,
  );
}

/** Throws `forbidden` unless `caller` owns `object` or is an admin. For objects that the whole tenant can read. */
export function assertCanModify(caller: Caller, object: Ownership): void {
  if (!canAccess(caller, object)) throw new ApiError("forbidden", `Only ${object.created_by} or an admin may do this.`);
}

export function assertNotArchived({ id, archived_at }: { id: string; archived_at: number | null }): void {
  if (archived_at) throw new ApiError("invalid_request", `${id} is archived and cannot be modified.`);
}
