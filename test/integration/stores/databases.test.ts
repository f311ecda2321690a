/**
 * Checks that SQLite and PostgreSQL give the same guarantees. No worker runs, so sessions stay queued and the tests
 * call the store directly.
 */
import { sql } from "kysely";
import { StoreUnavailableError } from "../../../core/errors.ts";
import { hostCapabilitiesFormat } from "../../../core/stored/hosts.ts";
import { readSettings } from "../../../platform/config/settings.ts";
import { openDatabase } from "../../../store/database/open.ts";
import { placeSession } from "../../../store/hosts/placement.ts";
import { reencryptStore } from "../../../store/maintenance/reencrypt.ts";
import { applyRetention } from "../../../store/maintenance/retention.ts";
import { SessionChangeWatcher } from "../../../store/sessions/change-watcher.ts";
import { endSession } from "../../../store/sessions/lifetime.ts";
import { findSession, readSessionRecords } from "../../../store/sessions/queries.ts";
import { readSpec } from "../../../store/sessions/specs.ts";
import { appendStepLog, readStepLog } from "../../../store/sessions/step-logs.ts";
import { lockSession, withSessionTransaction } from "../../../store/sessions/transaction.ts";
import { closeStore, openStore, type Store } from "../../../store/store.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { storeCredential } from "../../support/credentials.ts";
import { Installation } from "../../support/installation.ts";
import { PostgresServer } from "../../support/postgres.ts";
import type { EnvOverrides } from "../../support/processes.ts";
import { POSTGRES_BIN } from "../../support/server-binaries.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

const HOUR_MS = 3600_000;
const DAY_MS = 24 * HOUR_MS;
const SESSION_TABLES = ["sessions", "steps", "logs", "events", "specs", "sandboxes"] as const;

const describeWithPostgres = POSTGRES_BIN ? describe : describe.skip;

const runConcurrently = <Result>(count: number, runTask: () => Promise<Result>) =>
  Promise.all(Array.from({ length: count }, runTask));

const buildFileResource = (fileId: string) => ({ type: "file", file_id: fileId, mount_path: "/file" });

let postgres: PostgresServer;
beforeAll(async () => {
  if (POSTGRES_BIN) postgres = await PostgresServer.create();
});
afterAll(() => postgres?.destroy());

/**
 * Opens a change watcher on its own connection, as another process would. With the default `pollIntervalMs`, only a
 * notification or a waiter's initial poll can resolve that waiter.
 */
async function openWatcher(env: EnvOverrides, pollIntervalMs = HOUR_MS) {
  const connection = await openDatabase(readSettings(env));
  const watcher = new SessionChangeWatcher(connection, pollIntervalMs);
  const waitForChange = (sessionId: string, revision: number) =>
    watcher.waitForChange(sessionId, revision, HOUR_MS, new AbortController().signal);
  return {
    waitForChange,
    /** Waits for the initial polls of all earlier waiters. Polls run in order, and a missing session resolves at once. */
    waitForInitialPolls: () => waitForChange("sesn_missing", 0),
    async [Symbol.asyncDispose](): Promise<void> {
      await watcher.close();
      await connection.db.destroy();
    },
  };
}

describe.each(POSTGRES_BIN ? ["SQLite", "PostgreSQL"] : ["SQLite"])("on %s", (databaseName) => {
  const isPostgres = databaseName === "PostgreSQL";
  let berth: Installation;
  let store: Store;
  beforeAll(async () => {
    berth = await Installation.create(isPostgres ? { BERTH_DATABASE_URL: await postgres.createDatabase() } : {});
    await berth.api.start();
    store = await openStore(readSettings(berth.env));
  });
  afterAll(async () => {
    await closeStore(store);
    await berth.destroy();
  });

  /** Creates a queued session, and returns its ID. */
  const createSession = async (extraFields = {}) =>
    (await berth.createSession(buildSessionRequest(["true"], {}, extraFields))).id;
  const readRevision = async (sessionId: string) => (await findSession(store, sessionId))?.revision ?? -1;
  const getFirstStepId = async (id: string) => (await berth.getSession({ id })).steps[0]?.id ?? "";

  describe("a query", () => {
    const sortedRows = ["sort_B", "sort_a", "sort_aa", "sort_z", "sort_é"].map((name) => ({ name }));
    const selectTestRows = () => store.db.selectFrom("locks").where("name", "like", "sort%");
    beforeAll(() => store.db.insertInto("locks").values(sortedRows.toReversed()).execute());

    test("sorts text bytewise", async () => {
      expect(await selectTestRows().select("name").orderBy("name").execute()).toEqual(sortedRows);
    });

    test("returns 64-bit aggregates as numbers", async () => {
      const query = selectTestRows().select(({ fn }) => [
        fn.countAll().as("count"),
        fn.sum(sql.lit(2 ** 40)).as("sum"),
      ]);
      expect(await query.execute()).toEqual([{ count: 5, sum: 5 * 2 ** 40 }]);
    });

    test("matches no row with IN and an empty list", async () => {
      expect(await selectTestRows().select("name").where("name", "in", []).execute()).toEqual([]);
    });

    test("matches every row with NOT IN and an empty list", async () => {
      expect(await selectTestRows().select("name").where("name", "not in", []).execute()).toHaveLength(5);
    });
  });

  describe("the API", () => {
    test("stores a lone surrogate in a metadata value", async () => {
      const id = await createSession({ title: "lone \ud83d", metadata: { lone: "\udc00" } });
      expect((await berth.getSession({ id })).metadata).toEqual({ lone: "\udc00" });
    });

    test("rejects a lone surrogate in a metadata key", async () => {
      const metadata = { "\ud800": "a", "\ud801": "b" };
      const { status, body } = await berth.request("POST", "sessions", { config: {}, metadata });
      expect([status, body.error.message]).toEqual([400, expect.stringContaining("must be valid Unicode")]);
    });

    test("returns 404 for an ID that contains NUL", async () => {
      for (const path of ["sessions/a%00b", "files/%00", `sessions/${await createSession()}/steps/%00/logs`])
        expect([path, (await berth.request("GET", path)).status]).toEqual([path, 404]);
    });

    test("returns an empty page for an event cursor that exceeds 32 bits", async () => {
      const id = await createSession();
      const [firstEvent] = await berth.listEvents({ id });
      const cursor = firstEvent.id.replace(/\d+$/, String(2 ** 50));
      expect((await berth.call("GET", `sessions/${id}/events?page=${cursor}`)).data).toEqual([]);
    });

    test("enforces max_sessions for concurrent creates", async () => {
      const limitedUser = await withNewApiKey(berth, { owner: "limited", max_sessions: 2 });
      const responses = await runConcurrently(10, () => limitedUser.request("POST", "sessions", { config: {} }));
      expect(responses.map(({ status }) => status).toSorted()).toEqual([200, 200, ...Array(8).fill(429)]);
    });

    test("returns one session for concurrent creates with the same idempotency key", async () => {
      const headers = { "idempotency-key": "shared" };
      const responses = await runConcurrently(6, () => berth.request("POST", "sessions", { config: {} }, headers));
      const expectedId = responses[0]?.body.id;
      expect(responses.map(({ status, body }) => [status, body.id])).toEqual(Array(6).fill([200, expectedId]));
    });

    test("keeps a file that is deleted during a create if and only if the create succeeds", async () => {
      await runConcurrently(12, async () => {
        const { id } = await berth.uploadFile("content");
        const pendingCreate = berth.request("POST", "sessions", { config: {}, resources: [buildFileResource(id)] });
        await berth.call("DELETE", `files/${id}`);
        const { status, body } = await pendingCreate;
        const fileRows = await store.db.selectFrom("files").select("id").where("id", "=", id).execute();
        const outcome = { status, message: body.error?.message, fileRows };
        const rejectionMessage = expect.stringMatching(/there is no file|was deleted while/);
        expect(outcome).toEqual(
          status === 200 ? { status, fileRows: [{ id }] } : { status: 400, message: rejectionMessage, fileRows: [] },
        );
      });
    });
  });

  describe("concurrent session transactions", () => {
    const WRITER_COUNT = 40;
    let id: string;
    /** What concurrent readers saw. Each transaction sets both fields to the same value. */
    const snapshots: { title: unknown; stepName: unknown }[] = [];

    const incrementCounter = () =>
      withSessionTransaction(store, id, async (transaction) => {
        const title = String(Number(transaction.session.title) + 1);
        await transaction.updateSession({ title });
        await transaction.db.updateTable("steps").set({ name: title }).where("session_id", "=", id).execute();
      });

    beforeAll(async () => {
      id = await createSession({ title: "0" });
      await store.db.updateTable("steps").set({ name: "0" }).where("session_id", "=", id).execute();
      const readerStore = isPostgres ? await openStore(readSettings(berth.env)) : store;
      let isWriting = true;
      const pendingWrites = runConcurrently(WRITER_COUNT, incrementCounter).finally(() => {
        isWriting = false;
      });
      await runConcurrently(3, async () => {
        while (isWriting)
          for (const { session, steps } of await readSessionRecords(readerStore, [id]))
            snapshots.push({ title: session.title, stepName: steps[0]?.name });
      });
      await pendingWrites;
      if (isPostgres) await closeStore(readerStore);
    });

    test("lose no update", async () => {
      expect((await berth.getSession({ id })).title).toBe(String(WRITER_COUNT));
    });

    test("are atomic for readers", () => {
      expect(snapshots).not.toEqual([]);
      expect(snapshots.filter(({ title, stepName }) => title !== stepName)).toEqual([]);
    });
  });

  test("stores an ended session's output tail once when it is appended concurrently", async () => {
    const sessionId = await createSession();
    const stepId = await getFirstStepId(sessionId);
    await endSession(store, sessionId, "deleted");
    const appendTail = () => appendStepLog(store, { sessionId, stepId, attempt: 0 }, 0, 4, Buffer.from("end\0"));
    expect(await runConcurrently(8, appendTail)).toEqual(Array(8).fill(4));
    expect(String((await readStepLog(store, sessionId, stepId, 0)).bytes)).toBe("end\0");
  });

  describe("a change watcher", () => {
    const commitChange = (sessionId: string) => withSessionTransaction(store, sessionId, async () => {});
    /** Increments the revision without a notification, like a writer that crashes after COMMIT. */
    const commitChangeWithoutNotification = (sessionId: string) => lockSession(store.db, sessionId);

    /** Starts a waiter, calls `changeSession`, and returns the increase in the revision when the waiter resolves. */
    async function measureRevisionIncrease(
      watcher: Awaited<ReturnType<typeof openWatcher>>,
      sessionId: string,
      changeSession: (sessionId: string) => Promise<unknown>,
    ): Promise<number> {
      const initialRevision = await readRevision(sessionId);
      const pendingRevision = watcher.waitForChange(sessionId, initialRevision).then(() => readRevision(sessionId));
      await watcher.waitForInitialPolls();
      await changeSession(sessionId);
      return (await pendingRevision) - initialRevision;
    }

    test("is notified of each change from another connection", async () => {
      await using watcher = await openWatcher(berth.env);
      const sessionId = await createSession();
      for (let iteration = 0; iteration < 20; iteration++)
        expect(await measureRevisionIncrease(watcher, sessionId, commitChange)).toBe(1);
    });

    test("detects a change that was committed before the wait started", async () => {
      await using watcher = await openWatcher(berth.env);
      const sessionId = await createSession();
      const staleRevision = await readRevision(sessionId);
      await measureRevisionIncrease(watcher, sessionId, commitChange);
      await expect(watcher.waitForChange(sessionId, staleRevision)).resolves.toBeUndefined();
    });

    test("resolves a waiter only when its own session changes", async () => {
      await using watcher = await openWatcher(berth.env);
      const [sessionId, otherSessionId] = [await createSession(), await createSession()];
      let isResolved = false;
      const pendingWait = watcher.waitForChange(sessionId, await readRevision(sessionId)).then(() => {
        isResolved = true;
      });
      for (let iteration = 0; iteration < 5; iteration++)
        await measureRevisionIncrease(watcher, otherSessionId, commitChange);
      expect(isResolved).toBe(false);
      await berth.call("DELETE", `sessions/${sessionId}`);
      await pendingWait;
    });

    test("polls for a change whose writer crashed before publishing it", async () => {
      await using watcher = await openWatcher(berth.env, 50);
      expect(await measureRevisionIncrease(watcher, await createSession(), commitChangeWithoutNotification)).toBe(1);
    });

    if (isPostgres) {
      test("detects a missed change when its LISTEN connection is re-established", async () => {
        await using watcher = await openWatcher(berth.env);
        const terminateListeners = sql`select pg_terminate_backend(pid) from pg_stat_activity where query like 'listen %'`;
        const increase = await measureRevisionIncrease(watcher, await createSession(), async (sessionId) => {
          await commitChangeWithoutNotification(sessionId);
          await terminateListeners.execute(store.db);
        });
        expect(increase).toBe(1);
      });
    }
  });

  describe("retention", () => {
    let fileId: string;
    let expiredId: string;
    let recentId: string;
    let liveId: string;

    async function countRows(table: (typeof SESSION_TABLES)[number], sessionId: string): Promise<number> {
      const column = sql.ref(table === "sessions" ? "id" : "session_id");
      const { rows } = await sql`select 1 from ${sql.table(table)} where ${column} = ${sessionId}`.execute(store.db);
      return rows.length;
    }
    const countExpiredSessionRows = () => Promise.all(SESSION_TABLES.map((table) => countRows(table, expiredId)));

    async function endSessionDaysAgo(sessionId: string, ageDays: number): Promise<void> {
      await endSession(store, sessionId, "deleted");
      const ended_at = Date.now() - ageDays * DAY_MS;
      await store.db.updateTable("sessions").set({ ended_at }).where("id", "=", sessionId).execute();
    }

    /** Creates a session that has a row in each of `SESSION_TABLES`, and returns its ID. */
    async function createPlacedSessionWithLog(): Promise<string> {
      const sessionId = await createSession({ resources: [buildFileResource(fileId)] });
      const stepId = await getFirstStepId(sessionId);
      await appendStepLog(store, { sessionId, stepId, attempt: 0 }, 0, 3, Buffer.from("log"));
      const offers = hostCapabilitiesFormat.stringify(["docker"]);
      const host = { id: "host_a", name: "a", capacity: 100, offers, last_seen_at: Date.now() + HOUR_MS };
      await store.db.insertInto("hosts").values(host).execute();
      await placeSession(store, { sessionId, round: 0 });
      return sessionId;
    }

    beforeAll(async () => {
      fileId = (await berth.uploadFile("uploaded")).id;
      [expiredId, recentId, liveId] = [
        await createPlacedSessionWithLog(),
        await createSession(),
        await createSession(),
      ];
      // The default retention period is 30 days.
      await endSessionDaysAgo(expiredId, 31);
      await endSessionDaysAgo(recentId, 29);
      await store.db.updateTable("sessions").set({ created_at: 0 }).where("id", "=", liveId).execute();
    });

    test("is disabled if retentionDays is 0", async () => {
      await applyRetention({ ...store, retentionDays: 0 });
      expect(await countExpiredSessionRows()).not.toContain(0);
    });

    describe("in two concurrent runs", () => {
      beforeAll(() => runConcurrently(2, () => applyRetention(store)));

      test("deletes every row of an expired session", async () => {
        expect(await countExpiredSessionRows()).toEqual(SESSION_TABLES.map(() => 0));
        expect((await berth.request("GET", `sessions/${expiredId}`)).status).toBe(404);
      });

      test("keeps a session that ended within the retention period", async () => {
        expect((await berth.getSession({ id: recentId })).phase).toBe("terminated");
      });

      test("keeps an old session that has not ended", async () => {
        expect((await berth.getSession({ id: liveId })).phase).toBe("queued");
      });

      test("keeps an uploaded file that the expired session mounted", async () => {
        expect(await berth.call("GET", `files/${fileId}/content`)).toBe("uploaded");
      });
    });
  });

  describe("re-encryption with a new key", () => {
    const NEW_KEY = "a".repeat(64);
    let sessionId: string;
    let firstRunCount: number;
    let secondRunCount: number;

    const openStoreWithKeys = (...keys: string[]) =>
      openStore(readSettings({ ...berth.env, BERTH_ENCRYPTION_KEYS: keys.join() }));

    beforeAll(async () => {
      sessionId = await createSession();
      await storeCredential(berth, "fake-secret");
      await berth.api.stop();
      const storeWithBothKeys = await openStoreWithKeys(NEW_KEY, berth.env.BERTH_ENCRYPTION_KEYS ?? "");
      firstRunCount = await reencryptStore(storeWithBothKeys);
      secondRunCount = await reencryptStore(storeWithBothKeys);
      await closeStore(storeWithBothKeys);
    });

    test("re-encrypts all values in one run", () => {
      // The earlier tests stored most of these values.
      expect(firstRunCount).toBeGreaterThan(50);
      expect(secondRunCount).toBe(0);
    });

    test("makes a session's spec readable without the old key", async () => {
      const { tenant = "" } = (await findSession(store, sessionId)) ?? {};
      const storeWithNewKey = await openStoreWithKeys(NEW_KEY);
      const spec = await readSpec(storeWithNewKey, { tenant, id: sessionId }).finally(() =>
        closeStore(storeWithNewKey),
      );
      expect(spec).toHaveProperty("need", "docker");
    });
  });

  // This test is last, because the database cannot be opened afterwards.
  test("fails to open a database that a newer release migrated", async () => {
    await sql`insert into kysely_migration values ('9999-future', '2999-01-01T00:00:00.000Z')`.execute(store.db);
    await expect(openDatabase(readSettings(berth.env))).rejects.toThrow("A newer release of Berth wrote this database");
  });
});

describeWithPostgres("a PostgreSQL store", () => {
  const openStoreAtUrl = (url: string) =>
    openStore(readSettings({ BERTH_DATABASE_URL: url, BERTH_ENCRYPTION_KEYS: "b".repeat(64) }));
  const buildUrlWithUserInfo = (userInfo: string) => `postgres://${userInfo}@127.0.0.1:${postgres.port}/postgres`;

  test("creates one installation when several replicas open an empty database concurrently", async () => {
    const url = await postgres.createDatabase();
    const stores = await runConcurrently(6, () => openStoreAtUrl(url));
    await Promise.all(stores.map(closeStore));
    expect(new Set(stores.map(({ installationId, hashKey }) => installationId + hashKey)).size).toBe(1);
  });

  test.each([
    ["an incorrect password", () => buildUrlWithUserInfo("berth:fake-password"), "password authentication failed"],
    // A driver would parse the text before the slash as HOST:PORT, so that text is the test server's address.
    [
      "an unescaped / in the password",
      () => buildUrlWithUserInfo(`127.0.0.1:${postgres.port}/fake-password`),
      "percent-encode",
    ],
    ["an unescaped # in the password", () => buildUrlWithUserInfo("berth:fake-password#"), "percent-encode"],
    ["a missing database", () => postgres.getDatabaseUrl("missing"), 'database "missing" does not exist'],
    [
      "a LATIN1 database",
      () => postgres.createDatabase("template template0 encoding 'LATIN1' locale_provider libc locale 'C'"),
      "must be UTF8",
    ],
  ])("reports %s without quoting the password", async (_, getUrl, expectedCause) => {
    const pendingOpen = openStoreAtUrl(await getUrl()).then(closeStore);
    await expect(pendingOpen).rejects.toThrow(new RegExp(`BERTH_DATABASE_URL: .*${expectedCause}`));
    await expect(pendingOpen).rejects.toHaveProperty("message", expect.not.stringContaining("fake-password"));
  });

  describe("when the server crashes and restarts", () => {
    let store: Store;
    let openTransactionResult: PromiseSettledResult<void>;
    let readResult: unknown[];

    const listLocks = (name: string) => store.db.selectFrom("locks").selectAll().where("name", "=", name).execute();

    /** Starts a transaction that writes a row, and sends its next statement after `resumeSignal` resolves. */
    async function startPausedTransaction(resumeSignal: Promise<void>) {
      const written = Promise.withResolvers<void>();
      const pendingTransaction = store.db.transaction().execute(async (db) => {
        await db.insertInto("locks").values({ name: "before-crash" }).execute();
        written.resolve();
        await resumeSignal;
        await db.selectFrom("locks").selectAll().execute();
      });
      const pendingResults = Promise.allSettled([pendingTransaction]);
      await written.promise;
      return { pendingResults };
    }

    /** Starts a read that blocks on the current server process, and returns at once on a restarted one. */
    async function startBlockedRead() {
      const startTime = sql<string>`pg_postmaster_start_time()::text`;
      const { rows } = await sql<{ started_at: string }>`select ${startTime} as started_at`.execute(store.db);
      const sleepSeconds = sql`case when ${startTime} = ${rows[0]?.started_at} then 3600 else 0 end`;
      const pendingRead = sql`select 1 as one from pg_sleep(${sleepSeconds})`.execute(store.db);
      const sleepingQueries = sql`select 1 from pg_stat_activity where wait_event = 'PgSleep'`;
      await waitUntil("the read is blocked", async () => (await sleepingQueries.execute(store.db)).rows.length > 0);
      return { pendingRead };
    }

    beforeAll(async () => {
      store = await openStoreAtUrl(await postgres.createDatabase());
      const crashed = Promise.withResolvers<void>();
      const { pendingResults } = await startPausedTransaction(crashed.promise);
      const { pendingRead } = await startBlockedRead();

      await postgres.stop("SIGQUIT");
      crashed.resolve();
      [openTransactionResult] = await pendingResults;
      const pendingWrite = store.db
        .transaction()
        .execute((db) => db.insertInto("locks").values({ name: "after-crash" }).execute());
      [{ rows: readResult }] = await Promise.all([pendingRead, pendingWrite, postgres.start()]);
    });
    afterAll(() => closeStore(store));

    test("fails an open transaction with StoreUnavailableError", () => {
      expect(openTransactionResult).toEqual({ status: "rejected", reason: expect.any(StoreUnavailableError) });
    });

    test("rolls back the open transaction", async () => {
      expect(await listLocks("before-crash")).toEqual([]);
    });

    test("retries a read that was in progress", () => {
      expect(readResult).toEqual([{ one: 1 }]);
    });

    test("commits a transaction that started during the outage", async () => {
      expect(await listLocks("after-crash")).toEqual([{ name: "after-crash" }]);
    });
  });
});
