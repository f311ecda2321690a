import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import type { ChangeNotifier, DatabaseConnection, SessionRevision } from "../database/connection.ts";
import type { Database } from "../schema/tables.ts";

/**
 * Fallback poll interval for `sessions.revision`. A writer can crash after COMMIT and before it publishes the
 * notification.
 */
const POLL_INTERVAL_MS = 2000;
const MAX_SESSIONS_PER_QUERY = 1000;

interface Waiter {
  /** The revision that the waiter has already read. */
  revision: number;
  resolve: () => void;
}

/** Lets a reader wait for a session to change, whichever process changes it. */
export class SessionChangeWatcher {
  readonly #db: Database;
  readonly #notifier: ChangeNotifier;
  readonly #pollTimer: NodeJS.Timeout;
  readonly #waitersBySessionId = new Map<string, Set<Waiter>>();
  readonly #sessionIdsToPoll = new Set<string>();
  #isPolling = false;

  constructor({ db, openNotifier }: DatabaseConnection, pollIntervalMs = POLL_INTERVAL_MS) {
    const pollAllSessions = () => void this.#pollRevisions(this.#waitersBySessionId.keys());
    this.#db = db;
    this.#notifier = openNotifier((changes) => (changes ? this.#resolveWaiters(changes) : pollAllSessions()));
    this.#pollTimer = setInterval(pollAllSessions, pollIntervalMs).unref();
  }

  /**
   * Resolves when the session's revision exceeds `revision`, the session is deleted, `timeoutMs` elapses or `signal`
   * aborts.
   */
  async waitForChange(sessionId: string, revision: number, timeoutMs: number, signal: AbortSignal): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const waiter = { revision, resolve };
    const waiters = this.#waitersBySessionId.getOrInsertComputed(sessionId, () => new Set()).add(waiter);
    // The notification may have arrived between the caller's read of `revision` and this call.
    void this.#pollRevisions([sessionId]);
    await sleepUnlessAborted(timeoutMs, signal, promise);
    waiters.delete(waiter);
    if (waiters.size === 0) this.#waitersBySessionId.delete(sessionId);
  }

  /** Notifies the waiters in all processes of a committed revision. It never blocks or throws. */
  publish(sessionId: string, revision: number): void {
    this.#resolveWaiters([[sessionId, revision]]);
    this.#notifier.publish([sessionId, revision]);
  }

  close(): Promise<void> {
    clearInterval(this.#pollTimer);
    return this.#notifier.close();
  }

  #resolveWaiters(changes: SessionRevision[]): void {
    for (const [sessionId, revision] of changes) {
      for (const waiter of this.#waitersBySessionId.get(sessionId) ?? []) {
        if (revision > waiter.revision) waiter.resolve();
      }
    }
  }

  /**
   * Reads revisions from the database, one query at a time. A session that is requested during a query is read again,
   * because that query may have started before its change.
   */
  async #pollRevisions(sessionIds: Iterable<string>): Promise<void> {
    for (const id of sessionIds) this.#sessionIdsToPoll.add(id);
    if (this.#isPolling) return;
    this.#isPolling = true;
    while (this.#sessionIdsToPoll.size > 0) {
      const ids = this.#sessionIdsToPoll.values().take(MAX_SESSIONS_PER_QUERY).toArray();
      for (const id of ids) this.#sessionIdsToPoll.delete(id);
      const query = this.#db.selectFrom("sessions").select(["id", "revision"]).where("id", "in", ids);
      // After an error or for a missing row, waiters are resolved: their own query gets the same result and reports it.
      const rows = await query.execute().catch(() => []);
      const revisions = new Map(rows.map(({ id, revision }) => [id, revision]));
      this.#resolveWaiters(ids.map((id) => [id, revisions.get(id) ?? Number.POSITIVE_INFINITY]));
    }
    this.#isPolling = false;
  }
}
