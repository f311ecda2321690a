/** Changes to a session's resources after it was created. */

import { assertSecretsWithinLimit } from "../../core/config/credentials.ts";
import type { ResourceView } from "../../core/schemas/responses/resources.ts";
import { type StoredResource, sessionResourcesFormat } from "../../core/stored/session.ts";
import type { Store } from "../store.ts";
import { getStepInputField, readSpec, specField } from "./specs.ts";
import { type SessionRow, type SessionTransaction, withSessionTransaction } from "./transaction.ts";

/** A resource in the session's current sandbox. `index` is its position in the stored list. */
export type SessionResource = ResourceView & { id: string; index: number; created_at: number; updated_at: number };

/** Returns the resources of the session's current sandbox: not those removed from it, or added to an earlier one. */
export function listCurrentResources(session: SessionRow, storedResources: StoredResource[]): SessionResource[] {
  return storedResources.flatMap(({ added, removed_from, updated_at, ...resource }, index) => {
    if (removed_from === session.sandbox_id || (added && added.to !== session.sandbox_id)) return [];
    const created_at = added?.at ?? session.created_at;
    const id = `${session.id.replace("sesn", "sesrsc")}_${index}`;
    return [{ id, ...resource, index, created_at, updated_at: updated_at ?? created_at }];
  });
}

/** Reads the stored list, calls `mutate` on it, and writes it back. */
async function updateResourceList<Result>(
  transaction: SessionTransaction,
  mutate: (resources: StoredResource[]) => Result,
): Promise<Result> {
  const { db, session } = transaction;
  const row = await db
    .selectFrom("specs")
    .select("resources")
    .where("session_id", "=", session.id)
    .executeTakeFirstOrThrow();
  const resources = sessionResourcesFormat.parse(row.resources);
  const result = mutate(resources);
  await db
    .updateTable("specs")
    .set({ resources: sessionResourcesFormat.stringify(resources) })
    .where("session_id", "=", session.id)
    .execute();
  // Sets `updated_at`.
  await transaction.updateSession({});
  return result;
}

const updateResource = (
  transaction: SessionTransaction,
  index: number,
  values: Pick<StoredResource, "removed_from" | "updated_at">,
) => updateResourceList(transaction, (resources) => Object.assign(resources[index] ?? {}, values));

/**
 * Records a resource that was added to a sandbox, and returns its index.
 *
 * @param session The row as it was when the file was written, which identifies that sandbox.
 */
export function recordResourceAdded(store: Store, session: SessionRow, resource: ResourceView): Promise<number> {
  const added = { at: Date.now(), to: session.sandbox_id };
  return withSessionTransaction(store, session.id, (transaction) =>
    updateResourceList(transaction, (resources) => resources.push({ ...resource, added }) - 1),
  );
}

export async function recordResourceRemoved(store: Store, session: SessionRow, index: number): Promise<void> {
  await withSessionTransaction(store, session.id, (transaction) =>
    updateResource(transaction, index, { removed_from: session.sandbox_id }),
  );
}

/**
 * Sets the token in the input of the step that clones into `mountPath`. Returns false if there is no such uncached
 * step.
 */
async function updateCloneToken(
  { keyring }: Store,
  { db, session }: SessionTransaction,
  mountPath: string,
  token: string,
): Promise<boolean> {
  const cloneSteps = await db
    .selectFrom("step_inputs")
    .innerJoin("steps", (join) =>
      join.onRef("steps.session_id", "=", "step_inputs.session_id").onRef("steps.id", "=", "step_inputs.step_id"),
    )
    .select(["step_id", "input"])
    .where("steps.session_id", "=", session.id)
    .where("operation", "=", "cloneRepository")
    // A stage's cache key includes its token, so the stage must not be built with another one.
    .where("stage_key", "is", null)
    .execute();
  for (const { step_id, input } of cloneSteps) {
    const inputField = getStepInputField(step_id, "cloneRepository");
    const repository = inputField.decrypt(keyring, session, input);
    if (repository.path !== mountPath) continue;
    await db
      .updateTable("step_inputs")
      .set({ input: inputField.encrypt(keyring, session, { ...repository, token }) })
      .where("session_id", "=", session.id)
      .where("step_id", "=", step_id)
      .execute();
    return true;
  }
  return false;
}

/** Adds `token` to the values that are masked in the session's logs and process output. */
async function addMaskedToken(store: Store, { db, session }: SessionTransaction, token: string): Promise<void> {
  const spec = await readSpec({ ...store, db }, session);
  const secrets = [...new Set([...spec.secrets, token])];
  const credentials = [...new Set([...spec.credentials, token])];
  assertSecretsWithinLimit(secrets, "authorization_token");
  await db
    .updateTable("specs")
    .set({ spec: specField.encrypt(store.keyring, session, { ...spec, secrets, credentials }) })
    .where("session_id", "=", session.id)
    .execute();
}

/**
 * Replaces the token for the next clone of a repository. Returns false if no uncached step of the session clones it.
 */
export function replaceRepositoryToken(
  store: Store,
  sessionId: string,
  resource: SessionResource,
  token: string,
): Promise<boolean> {
  return withSessionTransaction(store, sessionId, async (transaction) => {
    if (!(await updateCloneToken(store, transaction, resource.mount_path, token))) return false;
    await addMaskedToken(store, transaction, token);
    await updateResource(transaction, resource.index, { updated_at: Date.now() });
    return true;
  });
}
