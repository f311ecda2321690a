import pg from "pg";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import type { ChangeListener, ChangeNotifier, SessionRevision } from "./connection.ts";

const CHANNEL = "berth_changes";
const RECONNECT_DELAY_MS = 200;
/** Keeps a payload below PostgreSQL's limit of 8,000 bytes. */
const MAX_CHANGES_PER_NOTIFICATION = 100;

const formatPayload = (changes: SessionRevision[]) => changes.map((change) => change.join(":")).join(",");

const parsePayload = (payload = ""): SessionRevision[] =>
  payload.split(",").map((change) => {
    const [sessionId = "", revision] = change.split(":");
    return [sessionId, Number(revision)];
  });

/**
 * A change notifier that uses LISTEN and NOTIFY on a dedicated connection. NOTIFY is sent after the commit and not in
 * the transaction, because PostgreSQL serializes the commits of transactions that notify.
 */
export class PostgresChangeNotifier implements ChangeNotifier {
  readonly #config: pg.ClientConfig;
  readonly #listener: ChangeListener;
  readonly #closeController = new AbortController();
  /** The highest unpublished revision of each session. */
  readonly #pendingRevisions = new Map<string, number>();
  readonly #listenLoop: Promise<void>;
  /** Undefined while disconnected. */
  #client: pg.Client | undefined;
  #isFlushing = false;

  constructor(config: pg.ClientConfig, listener: ChangeListener) {
    this.#config = config;
    this.#listener = listener;
    this.#listenLoop = this.#listenUntilClosed();
  }

  publish([sessionId, revision]: SessionRevision): void {
    this.#pendingRevisions.set(sessionId, Math.max(revision, this.#pendingRevisions.get(sessionId) ?? 0));
    void this.#flushPendingRevisions();
  }

  close(): Promise<void> {
    this.#closeController.abort();
    return this.#listenLoop;
  }

  /** Sends one notification at a time. Changes that are published in the meantime are batched into the next. */
  async #flushPendingRevisions(): Promise<void> {
    if (this.#isFlushing) return;
    this.#isFlushing = true;
    while (this.#client && this.#pendingRevisions.size > 0) {
      const client = this.#client;
      const changes = this.#pendingRevisions.entries().take(MAX_CHANGES_PER_NOTIFICATION).toArray();
      for (const [sessionId] of changes) this.#pendingRevisions.delete(sessionId);
      await client.query("select pg_notify($1, $2)", [CHANNEL, formatPayload(changes)]).catch(() => client.end());
    }
    this.#isFlushing = false;
  }

  /** Listens on a connection, and reconnects whenever it ends. */
  async #listenUntilClosed(): Promise<void> {
    const { signal } = this.#closeController;
    for (; !signal.aborted; await sleepUnlessAborted(RECONNECT_DELAY_MS, signal)) {
      const client = new pg.Client(this.#config);
      const disconnect = () => void client.end();
      const disconnected = new Promise((resolve) => client.on("error", disconnect).once("end", resolve));
      client.on("notification", ({ payload }) => this.#listener(parsePayload(payload)));
      signal.addEventListener("abort", disconnect);
      try {
        await Promise.race([client.connect().then(() => client.query(`listen ${CHANNEL}`)), disconnected]);
        this.#client = client;
        // Notifications were missed while disconnected, so any session may have changed.
        this.#listener();
        void this.#flushPendingRevisions();
        await disconnected;
      } catch {
        // The error is not reported here, because ordinary queries fail with the same one.
        disconnect();
      }
      this.#client = undefined;
      signal.removeEventListener("abort", disconnect);
    }
  }
}
