import { randomBytes } from "node:crypto";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";

const generateKey = () => randomBytes(32).toString("base64");
const createInstallation = () => Installation.create({ BERTH_DEFAULT_IMAGE: LAB.busyboxImage });

describe("with one key", () => {
  let berth: Installation;
  beforeAll(async () => {
    berth = await createInstallation();
  });
  afterAll(() => berth.destroy());

  const KEY_FAILURE = { code: 1, stderr: expect.stringContaining("BERTH_ENCRYPTION_KEYS") };

  test.each(["api", "worker"])("berth %s exits if BERTH_ENCRYPTION_KEYS is empty", async (command) => {
    expect(await berth.runCli([command], { BERTH_ENCRYPTION_KEYS: "" })).toMatchObject(KEY_FAILURE);
  });

  describe("and an initialized store", () => {
    beforeAll(() => berth.api.start());

    const createEnvironment = (caller: Installation, credential: { id: string }) =>
      caller.request("POST", "environments", { name: "a", config: buildCredentialEnv(credential) });

    test("a ciphertext that is copied to another credential fails to decrypt", async () => {
      const [source, target] = [
        await storeCredential(berth, "fake-source"),
        await storeCredential(berth, "fake-target"),
      ];
      berth.query(
        "update credentials set secret_value = (select secret_value from credentials where id = ?) where id = ?",
        source.id,
        target.id,
      );
      expect((await createEnvironment(berth, source)).status).toBe(200);
      expect((await createEnvironment(berth, target)).status).toBe(500);
    });

    test("a credential that is moved to another tenant fails to decrypt", async () => {
      const otherTenantUser = await withNewApiKey(berth, { tenant: "other", owner: "eve" });
      const credential = await storeCredential(berth, "fake-moved");
      berth.query("update credentials set tenant = 'other', created_by = 'eve' where id = ?", credential.id);
      expect((await createEnvironment(otherTenantUser, credential)).status).toBe(500);
    });

    describe("whose API is stopped", () => {
      beforeAll(() => berth.api.stop());

      test.each(["api", "worker"])("berth %s exits if BERTH_ENCRYPTION_KEYS has another key", async (command) => {
        expect(await berth.runCli([command], { BERTH_ENCRYPTION_KEYS: generateKey() })).toMatchObject(KEY_FAILURE);
      });
    });
  });
});

describe("key rotation with berth keys reencrypt", () => {
  /** More steps than the re-encryption processes in one batch. */
  const STEP_COUNT = 60;

  let berth: Installation;
  let environmentId: string;
  let readySession: Session;
  let processPath: string;
  /** Its first step blocks until the old key has been removed. */
  let initializingSession: Session;
  let initializingRequest: object;
  let keyIdsBefore: Record<string, string[]>;
  let keyIdsAfter: Record<string, string[]>;
  let oldKeyId: string | undefined;
  let firstRunCount: number;
  let secondRunCount: number;

  async function restartWithKeys(...keys: string[]): Promise<void> {
    const restarts = [berth.api, berth.worker].map(async (daemon) => {
      await daemon.stop("SIGTERM");
      daemon.env.BERTH_ENCRYPTION_KEYS = keys.join();
      await daemon.start();
    });
    await Promise.all(restarts);
  }

  /**
   * Returns the distinct key IDs (the first 5 bytes of a ciphertext) in each binary column. `logs` is excluded, because
   * it is masked instead of encrypted.
   */
  function readKeyIdsByColumn(): Record<string, string[]> {
    const columns = berth.query<{ table: string; column: string }>(`
      select tables.name as "table", columns.name as "column"
      from sqlite_master tables, pragma_table_info(tables.name) columns
      where tables.type = 'table' and columns.type in ('bytea', 'BLOB', 'blob') and tables.name != 'logs'`);
    const entries = columns.map(({ table, column }) => {
      const statement = `select distinct hex(substr(${column}, 1, 5)) as id from ${table} where ${column} is not null`;
      return [`${table}.${column}`, berth.query<{ id: string }>(statement).map(({ id }) => id)];
    });
    return Object.fromEntries(entries);
  }

  const sendIdempotentCreate = () =>
    berth.request("POST", "sessions", initializingRequest, { "idempotency-key": "rotation" });

  /** Writes at least one value to each encrypted column. */
  async function populateStore(blockingCommand: string): Promise<void> {
    const credential = await storeCredential(berth, "fake-old");
    // No session here becomes uncertain, so nothing is delivered.
    await berth.call("POST", "webhooks", { url: "https://hooks.invalid/", events: ["session.uncertain"] });
    const file = await berth.uploadFile("content\n");
    const config = {
      ...buildCredentialEnv(credential),
      resources: [{ type: "file", file_id: file.id, mount_path: "/file" }],
    };
    environmentId = (await berth.call("POST", "environments", { name: "old", config })).id;
    await berth.call("POST", "environments", { name: "pooled", config: { pool: { size: 1 } } });
    initializingRequest = buildSessionRequest(
      [blockingCommand, ...Array(STEP_COUNT).fill("true")],
      {},
      { environment_id: environmentId, resources: [berth.hostMount] },
    );
    initializingSession = (await sendIdempotentCreate()).body;
    readySession = await berth.createReadySession({ environment_id: environmentId });
    const { id } = await berth.call("POST", `sessions/${readySession.id}/processes`, { command: "echo $TOKEN" });
    processPath = `sessions/${readySession.id}/processes/${id}`;
  }

  /** Runs the command, and returns the number of values that it re-encrypted. */
  async function runReencrypt(): Promise<number> {
    return JSON.parse((await berth.runCli(["keys", "reencrypt", "--json"])).stdout).reencrypted;
  }

  beforeAll(async () => {
    berth = await createInstallation();
    const [oldKey = "", newKey] = [berth.env.BERTH_ENCRYPTION_KEYS, generateKey()];
    const gate = createGate(berth, "rotated");
    await restartWithKeys(oldKey);
    await populateStore(gate.waitCommand);
    keyIdsBefore = readKeyIdsByColumn();
    oldKeyId = keyIdsBefore["installation.hash_key"]?.[0];

    await restartWithKeys(newKey, oldKey);
    firstRunCount = await runReencrypt();
    secondRunCount = await runReencrypt();
    keyIdsAfter = readKeyIdsByColumn();

    await restartWithKeys(newKey);
    gate.open();
  }, 240_000);
  afterAll(() => berth.destroy());

  // If this fails for a new column, write a value to it in `populateStore`, so that its re-encryption is tested.
  test("starts with values under the old key in every encrypted column", () => {
    expect(oldKeyId).toMatch(/^[0-9A-F]{10}$/);
    for (const [column, keyIds] of Object.entries(keyIdsBefore)) expect([column, keyIds]).toEqual([column, [oldKeyId]]);
  });

  test("reports the number of re-encrypted values", () => {
    expect(firstRunCount).toBeGreaterThan(STEP_COUNT);
  });

  test("re-encrypts nothing on a second run", () => {
    expect(secondRunCount).toBe(0);
  });

  test("leaves no value under the old key", () => {
    expect(Object.entries(keyIdsAfter).filter(([, keyIds]) => keyIds.includes(oldKeyId ?? ""))).toEqual([]);
  });

  describe("after the old key is removed", () => {
    test("masks the output of a process that started before the rotation", async () => {
      expect(await berth.call("POST", `${processPath}/wait`)).toMatchObject({ stdout: "***\n" });
    });

    test("returns the original session for a repeated idempotency key", async () => {
      expect(await sendIdempotentCreate()).toMatchObject({ status: 200, body: { id: initializingSession.id } });
    });

    test.each([
      ["was ready before the rotation", async () => readySession],
      ["is created after the rotation", () => berth.createReadySession({ environment_id: environmentId })],
      ["was in setup during the rotation", () => berth.waitForPhase(initializingSession, "ready", 100_000)],
    ])("decrypts the file and the credential of a session that %s", async (_, getSession) => {
      expect(await berth.runShell(await getSession(), "cat /file; echo $TOKEN | rev")).toBe("content\ndlo-ekaf");
    });
  });
});
