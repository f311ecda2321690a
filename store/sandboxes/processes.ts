/**
 * The processes that callers start. The database holds their state; their output stays in the sandbox's run journal.
 */
import { ApiError, createIdempotencyConflictError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import type { ExitStatus } from "../../core/session/failure-diagnosis.ts";
import {
  exitStatusFormat,
  type ProcessDetails,
  processDetailsFormat,
  type RunId,
  runIdFormat,
} from "../../core/stored/sandbox.ts";
import { generateId } from "../../platform/ids.ts";
import { EncryptedField } from "../schema/encrypted-field.ts";
import type { Database, Row } from "../schema/tables.ts";
import { ignoreSupersededError, type SessionRow, withSessionTransaction } from "../sessions/transaction.ts";
import type { Store } from "../store.ts";

export type ProcessRow = Row<"processes">;

export interface NewProcess {
  sandboxId: string;
  runId: RunId;
  details: ProcessDetails;
  /** The number of bytes that are retained from the end of each output stream. */
  outputLimit: number;
  /** The request's Idempotency-Key, and the hash of its body. */
  idempotency: { key: string; hash: string } | null;
}

const detailsField = new EncryptedField("details", processDetailsFormat);

/** Includes released processes, whose rows are retained so that their idempotency keys stay in use. */
const selectProcesses = (db: Database, sessionId: string) =>
  db.selectFrom("processes").selectAll().where("session_id", "=", sessionId);

const selectUnreleasedProcesses = (db: Database, sessionId: string) =>
  selectProcesses(db, sessionId).where("released", "=", 0);

/** Inserts a process as running. If the session already has one with the same idempotency key, returns that instead. */
export function recordProcess(store: Store, sessionId: string, request: NewProcess): Promise<ProcessRow> {
  const { idempotency } = request;
  return withSessionTransaction(store, sessionId, async ({ db, session }) => {
    const existing =
      idempotency &&
      (await selectProcesses(db, sessionId).where("idempotency_key", "=", idempotency.key).executeTakeFirst());
    if (existing && existing.request_hash !== idempotency.hash) throw createIdempotencyConflictError();
    if (existing) return existing;
    const unreleased = await selectUnreleasedProcesses(db, sessionId).clearSelect().select("id").execute();
    if (unreleased.length >= MAX.processes) {
      throw new ApiError("process_limit", `A session can have at most ${MAX.processes} processes. Release some first.`);
    }
    const id = generateId("proc");
    return db
      .insertInto("processes")
      .values({
        id,
        session_id: sessionId,
        sandbox_id: request.sandboxId,
        ticket: runIdFormat.stringify(request.runId),
        details: detailsField.encrypt(store.keyring, { tenant: session.tenant, id }, request.details),
        output_limit: request.outputLimit,
        idempotency_key: idempotency?.key,
        request_hash: idempotency?.hash,
        state: "running",
        released: 0,
        created_at: Date.now(),
      })
      .returningAll()
      .executeTakeFirstOrThrow();
  });
}

export function getProcessDetails(store: Store, { tenant }: SessionRow, { id, details }: ProcessRow): ProcessDetails {
  return detailsField.decrypt(store.keyring, { tenant, id }, details);
}

/** Returns undefined for a process that has been released. */
export function findProcess(store: Store, sessionId: string, id: string): Promise<ProcessRow | undefined> {
  return selectUnreleasedProcesses(store.db, sessionId).where("id", "=", id).executeTakeFirst();
}

/** Returns a session's unreleased processes, oldest first. */
export function listProcesses(store: Store, sessionId: string): Promise<ProcessRow[]> {
  return selectUnreleasedProcesses(store.db, sessionId).orderBy("id").execute();
}

/** Records the end of a running process. If `exit` is undefined, its outcome is unknown and it is marked as lost. */
export async function recordProcessExit(
  store: Store,
  { id, session_id }: ProcessRow,
  exit: ExitStatus | undefined,
): Promise<void> {
  await withSessionTransaction(store, session_id, async (transaction) => {
    await transaction.db
      .updateTable("processes")
      .set({ state: exit ? "exited" : "lost", exit: exit && exitStatusFormat.stringify(exit), ended_at: Date.now() })
      .where("id", "=", id)
      .where("state", "=", "running")
      .execute();
    await transaction.updateSession({ last_active_at: Date.now() });
  }).catch(ignoreSupersededError);
}

export async function markProcessReleased(store: Store, { id }: ProcessRow): Promise<void> {
  await store.db.updateTable("processes").set({ released: 1 }).where("id", "=", id).execute();
}

export function listRunningProcesses(store: Store, hostId: string): Promise<ProcessRow[]> {
  return store.db
    .selectFrom("processes")
    .innerJoin("sandboxes", "sandboxes.id", "processes.sandbox_id")
    .selectAll("processes")
    .where("processes.state", "=", "running")
    .where("sandboxes.host_id", "=", hostId)
    .execute();
}

/**
 * Marks a session's running processes as lost, after its sandbox was lost or replaced. `db` must hold the session's
 * lock.
 */
export async function markProcessesLost(db: Database, sessionId: string): Promise<void> {
  await db
    .updateTable("processes")
    .set({ state: "lost", ended_at: Date.now() })
    .where("session_id", "=", sessionId)
    .where("state", "=", "running")
    .execute();
}

export async function hasRunningProcess(db: Database, sessionId: string): Promise<boolean> {
  return Boolean(await selectProcesses(db, sessionId).where("state", "=", "running").executeTakeFirst());
}
