import { copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { Installation } from "../../support/installation.ts";
import type { ProcessResult } from "../../support/processes.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import { CommandGate, createSessionInMidStep, waitForContainerRemoval } from "../crash/helpers.ts";

let berth: Installation;
let otherTenantUser: Installation;
let environmentId: string;
/** Ready at the time of the backup. */
let readySession: Session;
/** In its first step at the time of the backup. Both of its steps finish before the restore. */
let initializingSession: Session;
let firstStepGate: CommandGate;
let secondStepGate: CommandGate;
/** In setup at the time of the backup and of the restore. */
let otherTenantSession: Session;
/** Created after the backup, with the sandbox that the backup lists as pooled. */
let pooledSession: Session;
let nonOperatorResponse: ApiResponse;
let finishRestoreResult: ProcessResult;

const waitForFullPool = () =>
  waitUntil(
    "the pool is full",
    async () => (await berth.call("GET", `environments/${environmentId}/pool`)).ready === 1,
  );

function restoreDatabase(backupPath: string): void {
  const databasePath = join(berth.dataDir, "berth.db");
  for (const suffix of ["", "-wal", "-shm"]) rmSync(databasePath + suffix, { force: true });
  copyFileSync(backupPath, databasePath);
}

beforeAll(async () => {
  berth = await Installation.start();
  otherTenantUser = await withNewApiKey(berth, { owner: "ann", role: "user", tenant: "other" });
  environmentId = (await berth.call("POST", "environments", { name: "pooled", config: { pool: { size: 1 } } })).id;
  secondStepGate = new CommandGate(berth);
  [readySession, { gate: firstStepGate, session: initializingSession }, otherTenantSession] = await Promise.all([
    berth.createReadySession(buildSessionRequest(["echo content >file"])),
    createSessionInMidStep(berth, {}, secondStepGate.recordStartCommand),
    otherTenantUser.createSession(buildSessionRequest(["sleep 600"])),
    waitForFullPool(),
  ]);
  const backupPath = join(berth.rootDir, "backup.db");
  berth.query("vacuum into ?", backupPath);

  firstStepGate.open();
  await berth.waitForPhase(initializingSession, "ready");
  pooledSession = await berth.createReadySession({ environment_id: environmentId });

  await Promise.all([berth.api.stop(), berth.worker.stop()]);
  restoreDatabase(backupPath);
  await berth.api.start();
  nonOperatorResponse = await otherTenantUser.request("POST", "restore/finish");
  finishRestoreResult = await berth.runCli(["finish-restore", "--json"]);
  await berth.worker.start();
});
afterAll(() => berth.destroy());

describe("finishing a restore", () => {
  test("requires an operator's key", () => {
    expect(nonOperatorResponse.status).toBe(403);
  });

  test("reports the number of terminated sessions, including pooled sandboxes", () => {
    expect(JSON.parse(finishRestoreResult.stdout)).toEqual({ ended: 3 });
  });

  test("keeps a session that was ready in the backup", async () => {
    expect(await berth.runShell(readySession, "cat file")).toBe("content");
  });

  test("terminates a session that was in setup in the backup", async () => {
    expect((await berth.getSession(initializingSession)).termination_reason).toBe("restored");
  });

  test("terminates the sessions of other tenants too", async () => {
    expect((await otherTenantUser.getSession(otherTenantSession)).termination_reason).toBe("restored");
  });

  test("does not reuse a pooled sandbox that was assigned after the backup", async () => {
    expect(pooledSession.sandbox?.warm).toBe(true);
    await waitForFullPool();
    const { sandbox } = await berth.createReadySession({ environment_id: environmentId });
    expect(sandbox?.id).not.toBe(pooledSession.sandbox?.id);
  });

  test("does not repeat a step that ran after the backup", async () => {
    await waitForContainerRemoval(berth, initializingSession);
    expect([firstStepGate.startCount, secondStepGate.startCount]).toEqual([1, 1]);
  });
});
