/** The current store, on the database and blobs that the release wrote. */
import { createHash, randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { ROOT_CALLER } from "../../../core/auth/access-control.ts";
import { readSettings } from "../../../platform/config/settings.ts";
import { verifyApprovalTicket } from "../../../store/auth/approvals.ts";
import { listWorkers } from "../../../store/hosts/hosts.ts";
import { reencryptStore } from "../../../store/maintenance/reencrypt.ts";
import { openFileStream } from "../../../store/resources/files.ts";
import { readSpec, readStepInput } from "../../../store/sessions/specs.ts";
import { closeStore, openStore, type Store } from "../../../store/store.ts";
import {
  copyDataDirectory,
  filterByColumn,
  listStepInputs,
  manifest,
  recordedValues,
} from "../../fixtures/format-1/recording.ts";
import { listTables } from "../../fixtures/format-1/stored-values.ts";
import { querySqlite } from "../../support/sql.ts";

let data: ReturnType<typeof copyDataDirectory>;
let recordedTables: string[];
let store: Store;

beforeEach(async () => {
  data = copyDataDirectory();
  recordedTables = listTables(data.databasePath);
  store = await openStore(readSettings(data.env));
});

afterEach(async () => {
  jest.restoreAllMocks();
  await closeStore(store);
  data.remove();
});

const getSessionRow = (id) =>
  store.db.selectFrom("sessions").selectAll().where("id", "=", id).executeTakeFirstOrThrow();

test("has rows in every recorded table", () => {
  const isEmpty = (table: string) => querySqlite(data.databasePath, `select 1 from "${table}" limit 1`).length === 0;
  expect(recordedTables).toContain("sessions");
  expect(recordedTables.filter(isEmpty)).toEqual([]);
});

test("decrypts the hash key", () => {
  expect(filterByColumn(recordedValues, "installation.hash_key")).toMatchObject([{ value: store.hashKey }]);
});

test("reads every spec", async () => {
  expect.hasAssertions();
  for (const { primaryKey, value } of filterByColumn(recordedValues, "specs.spec"))
    expect(await readSpec(store, await getSessionRow(primaryKey.session_id))).toEqual(value);
});

test("reads every step input", async () => {
  expect.hasAssertions();
  for (const { primaryKey, operation, value } of listStepInputs()) {
    const session = await getSessionRow(primaryKey.session_id);
    expect(await readStepInput(store, session, primaryKey.step_id, operation)).toEqual(value);
  }
});

test("reads every worker token", async () => {
  expect.hasAssertions();
  for (const { primaryKey, value } of filterByColumn(recordedValues, "workers.token")) {
    const [worker] = querySqlite(data.databasePath, "select * from workers where id = ?", [primaryKey.id]);
    // Only workers with a recent heartbeat are listed.
    jest.spyOn(Date, "now").mockReturnValue(worker.last_seen_at);
    expect(await listWorkers(store, worker.host_id)).toMatchObject([{ id: worker.id, token: value }]);
  }
});

test("decrypts every blob to the content with the recorded SHA-256", async () => {
  expect.hasAssertions();
  for (const { primaryKey, value } of filterByColumn(recordedValues, "files.blob_key")) {
    const file = await store.db
      .selectFrom("files")
      .selectAll()
      .where("id", "=", primaryKey.id)
      .executeTakeFirstOrThrow();
    const content = await buffer(openFileStream(store, file));
    expect(createHash("sha256").update(content).digest("hex")).toBe(value.sha256);
  }
});

test("accepts an approval ticket that the release signed", async () => {
  const { id, ticket } = manifest.approval;
  expect(await verifyApprovalTicket(store, ROOT_CALLER, ticket)).toMatchObject({ approval: { id } });
});

test("re-encrypts every encrypted value with a new key", async () => {
  await closeStore(store);
  const BERTH_ENCRYPTION_KEYS = `${randomBytes(32).toString("base64")},${data.env.BERTH_ENCRYPTION_KEYS}`;
  store = await openStore(readSettings({ ...data.env, BERTH_ENCRYPTION_KEYS }));
  expect(await reencryptStore(store)).toBe(recordedValues.filter(({ isEncrypted }) => isEncrypted).length);
});
