/** Inserts a new session with its spec, its steps and its first event. */
import { ApiError, createValidationError } from "../../core/errors.ts";
import { DEFAULT } from "../../core/limits.ts";
import type { Plan } from "../../core/plan/derived-plans.ts";
import { listEntryFileIds } from "../../core/plan/resource-entries.ts";
import type { PlanEntry, ResolvedSpec } from "../../core/plan/spec.ts";
import type { CreateSessionRequest } from "../../core/schemas/requests.ts";
import type { ResourceView } from "../../core/schemas/responses/resources.ts";
import { buildRunningEvent } from "../../core/session/events.ts";
import { metadataFormat } from "../../core/stored/common.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import { agentReferenceFormat, sessionResourcesFormat } from "../../core/stored/session.ts";
import { generateId } from "../../platform/ids.ts";
import { acquireLock } from "../database/locks.ts";
import type { Database } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { appendEvents } from "./events.ts";
import { indexSessionMetadata } from "./metadata.ts";
import { recordRequestOrigin } from "./request-origins.ts";
import { getStepInputField, specField } from "./specs.ts";
import type { SessionRow } from "./transaction.ts";

/** The columns of a new session that identify its creator and its request. */
export type SessionOrigin = Pick<
  SessionRow,
  "tenant" | "created_by" | "key_id" | "parent_id" | "idempotency_key" | "request_hash"
> &
  Partial<Pick<SessionRow, "purpose" | "claim" | "host_id">>;

/** A create request after its environment, files and credentials have been resolved. */
export interface ResolvedSession extends Plan {
  resources: ResourceView[];
}

/** Keeps a statement below the databases' limits on bound parameters. */
const MAX_ROWS_PER_INSERT = 1000;

function buildSessionRow(origin: SessionOrigin, request: CreateSessionRequest, spec: ResolvedSpec) {
  const now = Date.now();
  const agent = typeof request.agent === "string" ? { id: request.agent, version: 1 } : request.agent;
  return {
    purpose: "session",
    ...origin,
    pool_key: spec.poolKey,
    id: generateId("sesn"),
    environment_id: request.environment_id ?? null,
    agent: agentReferenceFormat.stringify({ id: agent?.id ?? "none", version: agent?.version ?? 1 }),
    title: request.title ?? null,
    metadata: metadataFormat.stringify(request.metadata ?? {}),
    networking: networkingFormat.stringify(spec.networking),
    need: spec.need,
    phase: "queued",
    round: 0,
    revision: 0,
    // The outbox entry that starts the workflow.
    wake_at: 0,
    idle_timeout_ms: request.idle_timeout_seconds ? request.idle_timeout_seconds * 1000 : null,
    created_at: now,
    updated_at: now,
    last_active_at: now,
    expires_at: now + (request.ttl_seconds ?? DEFAULT.ttlSeconds) * 1000,
  } as const;
}

async function insertSteps(store: Store, db: Database, session: SessionRow, plan: PlanEntry[]): Promise<void> {
  const pendingColumns = {
    session_id: session.id,
    state: "pending",
    attempt: 0,
    first_attempt: 0,
    log_offset: 0,
  } as const;
  for (let offset = 0; offset < plan.length; offset += MAX_ROWS_PER_INSERT) {
    const entries = plan.slice(offset, offset + MAX_ROWS_PER_INSERT);
    const stepRows = entries.map(({ id, kind, name, operation, stageKey }, index) => ({
      ...pendingColumns,
      id,
      kind,
      name,
      operation,
      stage_key: stageKey,
      position: offset + index,
    }));
    const inputRows = entries.map(({ id, operation, input }) => ({
      session_id: session.id,
      step_id: id,
      input: getStepInputField(id, operation).encrypt(store.keyring, session, input),
    }));
    await db.insertInto("steps").values(stepRows).execute();
    await db.insertInto("step_inputs").values(inputRows).execute();
  }
}

/**
 * Retains the files that `plan` reads until the session ends, even if a caller deletes them. A build can retain a file
 * that is already deleted, because the session that requested the build retains it.
 */
async function retainFiles(db: Database, { id: sessionId, purpose }: SessionRow, plan: PlanEntry[]): Promise<void> {
  const fileIds = [...new Set(plan.flatMap(listEntryFileIds))];
  if (fileIds.length === 0) return;
  const availableFiles = db
    .selectFrom("files")
    .select((eb) => [eb.val(sessionId).as("session_id"), "id"])
    .where("id", "in", fileIds)
    .where("state", "in", purpose === "build" ? ["stored", "bundle", "deleted"] : ["stored", "bundle"])
    .forShare();
  const { numInsertedOrUpdatedRows } = await db
    .insertInto("session_files")
    .columns(["session_id", "file_id"])
    .expression(availableFiles)
    .executeTakeFirst();
  if (Number(numInsertedOrUpdatedRows) < fileIds.length) {
    throw createValidationError("resources", "a file or an artifact was deleted while the session was being created");
  }
}

/**
 * Counts under a lock, after the insert and in its transaction, so that concurrent requests cannot exceed the quota.
 */
async function assertWithinQuota(
  db: Database,
  { key_id, parent_id }: SessionOrigin,
  maxSessions: number,
): Promise<void> {
  await acquireLock(db, key_id);
  const { liveCount } = await db
    .selectFrom("sessions")
    .select(({ fn }) => fn.countAll<number>().as("liveCount"))
    .where("key_id", "=", key_id)
    .where("ended_at", "is", null)
    .executeTakeFirstOrThrow();
  if (liveCount <= maxSessions) return;
  const message = parent_id
    ? `A session can run at most ${maxSessions} artifacts concurrently.`
    : `This key's max_sessions is ${maxSessions}. End a session first.`;
  throw new ApiError("session_limit", message);
}

/**
 * Creates a queued session. Returns undefined and stores nothing if another session has the same `idempotency_key` or
 * `claim`.
 *
 * @param maxSessions The maximum number of live sessions with `origin.key_id`, or null for no limit.
 */
export function createSession(
  store: Store,
  origin: SessionOrigin,
  request: CreateSessionRequest,
  { spec, plan, resources }: ResolvedSession,
  maxSessions: number | null,
): Promise<SessionRow | undefined> {
  return store.db.transaction().execute(async (db) => {
    const session = await db
      .insertInto("sessions")
      .values(buildSessionRow(origin, request, spec))
      .onConflict((conflict) => conflict.doNothing())
      .returningAll()
      .executeTakeFirst();
    if (!session) return undefined;
    if (maxSessions !== null) await assertWithinQuota(db, origin, maxSessions);
    await db
      .insertInto("specs")
      .values({
        session_id: session.id,
        spec: specField.encrypt(store.keyring, session, spec),
        resources: sessionResourcesFormat.stringify(resources),
      })
      .execute();
    await insertSteps(store, db, session, plan);
    await retainFiles(db, session, plan);
    await indexSessionMetadata(db, session.id, request.metadata ?? {});
    await appendEvents(db, session.id, [buildRunningEvent("queued")]);
    await recordRequestOrigin(db, session);
    return session;
  });
}

export function findSessionByIdempotencyKey(store: Store, origin: SessionOrigin): Promise<SessionRow | undefined> {
  return store.db
    .selectFrom("sessions")
    .selectAll()
    .where("tenant", "=", origin.tenant)
    .where("created_by", "=", origin.created_by)
    .where("idempotency_key", "=", origin.idempotency_key)
    .executeTakeFirst();
}

/** Creates the session of a build or a pooled sandbox. Returns undefined if a live session has the same `claim`. */
export function createInternalSession(
  store: Store,
  { tenant, created_by, environment_id }: Pick<SessionRow, "tenant" | "created_by" | "environment_id">,
  columns: Pick<SessionRow, "purpose" | "key_id" | "claim" | "host_id">,
  plan: Plan,
  maxSessions: number | null = null,
): Promise<SessionRow | undefined> {
  const origin = { tenant, created_by, parent_id: null, idempotency_key: null, request_hash: null, ...columns };
  return createSession(store, origin, { environment_id }, { ...plan, resources: [] }, maxSessions);
}
