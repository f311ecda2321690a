import type { Updateable } from "kysely";
import { SupersededError } from "../../core/errors.ts";
import type { Networking } from "../../core/network/policy.ts";
import type { EpochInput } from "../../core/protocols/workflow.ts";
import type { SessionEventBody } from "../../core/schemas/responses/events.ts";
import type { Phase } from "../../core/session/phases.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import { getRequestContext } from "../../platform/telemetry/request-context.ts";
import type { Database, Row, Tables } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { queueDeliveries } from "../webhooks/deliveries.ts";
import { appendEvents } from "./events.ts";
import { recordRequestOrigin } from "./request-origins.ts";
import { recordEventTelemetry } from "./telemetry.ts";

export type SessionRow = Row<"sessions">;

/** A transaction that holds the lock on one session's row, which serializes all changes to that session. */
export class SessionTransaction {
  readonly db: Database;
  /** The session's row, including this transaction's updates. */
  session: SessionRow;
  readonly emittedEvents: SessionEventBody[] = [];

  constructor(db: Database, session: SessionRow) {
    this.db = db;
    this.session = session;
  }

  async updateSession(values: Updateable<Tables["sessions"]>): Promise<void> {
    this.session = await this.db
      .updateTable("sessions")
      .set({ ...values, updated_at: Date.now() })
      .where("id", "=", this.session.id)
      .returningAll()
      .executeTakeFirstOrThrow();
  }

  /**
   * Records an outbox entry that tells the workflow to read the session again. It is delivered after the commit, or by
   * a reconciler if this process crashes first.
   */
  async notifyWorkflow(): Promise<void> {
    await this.updateSession({ wake_at: this.session.revision });
    if (getRequestContext().isRequest) await recordRequestOrigin(this.db, this.session);
  }

  /** Appends `events` to the session's event log, and queues their webhook deliveries. */
  async emitEvents(...events: SessionEventBody[]): Promise<void> {
    await appendEvents(this.db, this.session.id, events);
    await queueDeliveries(this.db, this.session, events);
    this.emittedEvents.push(...events);
  }

  /** Returns the session's current sandbox. */
  findSandbox(): Promise<Row<"sandboxes"> | undefined> {
    return this.db.selectFrom("sandboxes").selectAll().where("id", "=", this.session.sandbox_id).executeTakeFirst();
  }

  /** Updates the session's current sandbox, if it has one. */
  async updateSandbox(values: Updateable<Tables["sandboxes"]>): Promise<void> {
    await this.db.updateTable("sandboxes").set(values).where("id", "=", this.session.sandbox_id).execute();
  }

  /**
   * Records the policy that the gateway must enforce, with a new generation number. Generations after the first are
   * based on the clock, so that they still increase for a running gateway after the database is restored from a backup.
   */
  async setNetworkPolicy(policy: Networking): Promise<void> {
    const generation = (await this.findSandbox())?.network_generation ?? 0;
    await this.updateSandbox({
      network: networkingFormat.stringify(policy),
      network_generation: generation === 0 ? 1 : Math.max(generation + 1, Date.now()),
    });
  }

  /**
   * Throws `SupersededError` unless the session is in this epoch and in one of `phases`. It fences stale activities.
   */
  assertEpochAndPhase({ round: epoch }: EpochInput, ...phases: Phase[]): void {
    if (this.session.round !== epoch || !phases.includes(this.session.phase)) throw new SupersededError();
  }
}

/**
 * Locks a session's row by incrementing its revision, and returns the row. Returns undefined if the session has ended.
 * It must precede a transaction's reads, so that they cannot see stale data.
 */
export function lockSession(db: Database, sessionId: string): Promise<SessionRow | undefined> {
  return db
    .updateTable("sessions")
    .set((eb) => ({ revision: eb("revision", "+", 1) }))
    .where("id", "=", sessionId)
    .where("phase", "!=", "terminated")
    .returningAll()
    .executeTakeFirst();
}

/**
 * Runs `callback` in a transaction that locks the session, and publishes the change after the commit. Throws
 * `SupersededError` if the session has ended, because an ended session is immutable.
 */
export async function withSessionTransaction<Result>(
  store: Store,
  sessionId: string,
  callback: (transaction: SessionTransaction) => Promise<Result>,
): Promise<Result> {
  const { result, revision, transaction } = await store.db.transaction().execute(async (db) => {
    const session = await lockSession(db, sessionId);
    if (!session) throw new SupersededError();
    const transaction = new SessionTransaction(db, session);
    return { result: await callback(transaction), revision: session.revision, transaction };
  });
  store.changes.publish(sessionId, revision);
  recordEventTelemetry(transaction.session, transaction.emittedEvents);
  return result;
}

/** A rejection handler for a change that is unnecessary once it is superseded. It rethrows any other error. */
export function ignoreSupersededError(error: unknown): undefined {
  if (!(error instanceof SupersededError)) throw error;
  return undefined;
}
