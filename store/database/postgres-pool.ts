/** A connection pool that waits and reconnects, so that a server restart only delays most queries. */

import { setTimeout as sleep } from "node:timers/promises";
import type { PostgresPool, PostgresPoolClient } from "kysely";
import pg from "pg";
import { StoreUnavailableError } from "../../core/errors.ts";

/** How long a query waits for a connection, whether the server is unavailable or the pool is exhausted. */
const CONNECT_TIMEOUT_MS = 15_000;
const RECONNECT_DELAY_MS = 200;

/** SQLSTATEs for a lost connection, or a server that is starting, stopping, out of connections or no longer primary. */
const DISCONNECTED_SQLSTATE = /^(08|57P0[1-35]|53300|25P03|25006)/;
/** SQLSTATEs for a rejected login, a missing database, exhausted resources, or a race with another statement. */
const RETRYABLE_SQLSTATE = /^(28|3D|40|5[3578]|23503|23505)/;
/** Statements that are safe to repeat on a new connection, provided that they are not inside a transaction. */
const READ_ONLY_STATEMENT = /^(select|begin|start transaction)\b/;

/**
 * - The idle timeout limits how long a suspended process can hold the lock on a session's row.
 * - A recorded run ID must survive a power failure, or its command could start twice.
 * - A read after `acquireLock` must see the writes of the lock's previous holder.
 */
const CONNECTION_SETUP_SQL = `
  set idle_in_transaction_session_timeout = '30s';
  select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off';
  set default_transaction_isolation = 'read committed'`;

const hasSqlState = (error: unknown, pattern: RegExp) =>
  error instanceof pg.DatabaseError && pattern.test(error.code ?? "");

/** An error that the server did not send comes from the socket or from the driver's timeouts. */
const isConnectionError = (error: unknown) =>
  !(error instanceof pg.DatabaseError) || hasSqlState(error, DISCONNECTED_SQLSTATE);

/** Wraps a retryable error in `StoreUnavailableError`, and returns any other unchanged. */
function translateError(error: unknown): unknown {
  const isRetryable = isConnectionError(error) || hasSqlState(error, RETRYABLE_SQLSTATE);
  return isRetryable ? new StoreUnavailableError("PostgreSQL", error) : error;
}

/**
 * Replaces NUL, which PostgreSQL's text type cannot hold. An ID that contains one then matches no row, as on SQLite.
 */
const replaceNulCharacters = (value: unknown) => (typeof value === "string" ? value.replaceAll("\0", "\uFFFD") : value);

async function acquireClient(pool: pg.Pool, deadline: number): Promise<pg.PoolClient> {
  for (; ; await sleep(RECONNECT_DELAY_MS)) {
    try {
      return await pool.connect();
    } catch (error) {
      if (!isConnectionError(error) || pool.ending || Date.now() > deadline) throw translateError(error);
    }
  }
}

/** A pooled connection for one statement or one transaction. It repeats a read-only statement after a disconnection. */
class ReconnectingClient {
  readonly #pool: pg.Pool;
  /** Undefined once the connection has been lost or released. */
  #client: pg.PoolClient | undefined;
  #isInTransaction = false;

  constructor(pool: pg.Pool, client: pg.PoolClient) {
    this.#pool = pool;
    this.#client = client;
  }

  async query(sqlText: string, parameters: readonly unknown[]): Promise<pg.QueryResult | { command: string }> {
    const isRepeatable = !this.#isInTransaction && READ_ONLY_STATEMENT.test(sqlText);
    if (sqlText === "commit" || sqlText === "rollback") this.#isInTransaction = false;
    // The server rolls back when the connection is lost, and throwing here would hide the original error.
    if (!this.#client && sqlText === "rollback") return { command: "ROLLBACK" };
    for (const deadline = Date.now() + CONNECT_TIMEOUT_MS; ;) {
      if (!this.#client) throw new StoreUnavailableError("PostgreSQL", new Error("the connection was lost"));
      try {
        const result = await this.#client.query(sqlText, parameters.map(replaceNulCharacters));
        if (result.command === "BEGIN" || result.command === "START") this.#isInTransaction = true;
        return result;
      } catch (error) {
        if (isConnectionError(error)) this.release(true);
        if (this.#client || !isRepeatable || Date.now() > deadline) throw translateError(error);
      }
      this.#client = await acquireClient(this.#pool, deadline);
    }
  }

  release(shouldDestroy?: boolean): void {
    this.#client?.release(shouldDestroy);
    this.#client = undefined;
  }
}

export function createPostgresPool(config: pg.PoolConfig): PostgresPool {
  const types = new pg.TypeOverrides();
  // The driver returns these types as strings by default. Times, sizes and counts are all far below 2^53.
  for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) types.setTypeParser(type, Number);
  const pool = new pg.Pool({
    ...config,
    types,
    min: 2,
    idleTimeoutMillis: 60_000,
    // An error event without a listener would crash the process. The next query on the connection reports the error.
    onConnect: (client) => client.on("error", () => {}).query(CONNECTION_SETUP_SQL),
  }).on("error", () => {});
  return {
    async connect() {
      const client = await acquireClient(pool, Date.now() + CONNECT_TIMEOUT_MS);
      // Kysely's interface also has a cursor overload of `query`, which Berth does not use.
      return new ReconnectingClient(pool, client) as unknown as PostgresPoolClient;
    },
    end: () => pool.end(),
    options: pool.options,
  };
}
