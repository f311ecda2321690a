import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { buildCredentialEnv, type StoredCredential, storeCredential } from "../../support/credentials.ts";
import { runDocker } from "../../support/docker.ts";
import type { Installation } from "../../support/installation.ts";
import { buildInlineFile } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import { getContainerId } from "../crash/helpers.ts";
import {
  buildCachedStep,
  buildRandomValueStep,
  createTestEnvironment,
  deleteSessionAndWait,
  type EnvironmentReference,
  getEnvironmentPool,
  runEnvironmentBuild,
  startWithUpstream,
  updateEnvironmentConfig,
  waitForDockerObjectRemoval,
  waitForFullPool,
} from "./helpers.ts";
import type { Checkpoint, MockUpstream } from "./mock-upstream.ts";

let berth: Installation;
let upstream: MockUpstream;
beforeAll(async () => {
  [berth, upstream] = await startWithUpstream();
});
afterAll(() => Promise.all([berth.destroy(), upstream.stop()]));

const createPooledEnvironment = (size: number, config: object = {}) =>
  createTestEnvironment(berth, { pool: { size }, ...config });

describe("a pool whose stage uses a credential that is rotated", () => {
  let credential: StoredCredential;
  let environment: EnvironmentReference;
  let nextSession: Session;
  let pooledId: string;
  beforeAll(async () => {
    credential = await storeCredential(berth, "fake-secret-first");
    environment = await createPooledEnvironment(1, {
      setup_commands: [buildCachedStep(`echo "\${TOKEN#fake-secret-}" >/token-suffix`, buildCredentialEnv(credential))],
    });
    const staleIds = await waitForFullPool(berth, environment);
    const auth = { type: "environment_variable", secret_value: "fake-secret-second" };
    await berth.call("POST", credential.path, { auth });
    nextSession = await berth.createReadySession(environment);
    [pooledId] = await waitForFullPool(berth, environment, staleIds);
  });

  test("gives the next session a stage built with the new value", async () => {
    expect(await berth.runShell(nextSession, "cat /token-suffix")).toBe("second");
  });

  test("is refilled with the new value", async () => {
    expect(await runDocker(["exec", pooledId, "cat", "/token-suffix"])).toBe("second");
  });

  test("is emptied when the credential is deleted", async () => {
    await berth.call("DELETE", credential.path);
    await waitForDockerObjectRemoval(berth, pooledId);
    const pool = await getEnvironmentPool(berth, environment);
    expect(pool).toMatchObject({ ready: 0, error: expect.stringContaining(credential.id) });
  });
});

describe("two sessions from one pool", () => {
  let checkpoint: Checkpoint;
  let pooledIds: string[];
  let first: Session;
  let second: Session;
  const runInBothSessions = (command: string) =>
    Promise.all([first, second].map((session) => berth.runShell(session, command)));

  beforeAll(async () => {
    checkpoint = await upstream.createCheckpoint("connectivity");
    const environment = await createPooledEnvironment(2, {
      setup_commands: [buildRandomValueStep("pooled"), 'echo "$NAME" >>step'],
    });
    pooledIds = await waitForFullPool(berth, environment);
    async function createSession(name: string, config: object): Promise<Session> {
      const credential = await storeCredential(berth, `fake-secret-${name}`);
      return berth.createReadySession({
        ...environment,
        config: { env: { NAME: name }, ...buildCredentialEnv(credential), ...config },
        resources: [buildInlineFile(`/workspace/${name}`, "content")],
      });
    }
    first = await createSession("first", { command_policy: { deny: ["uname"] } });
    second = await createSession("second", { networking: { type: "none" } });
  });

  test("start in pooled sandboxes", () => {
    for (const session of [first, second])
      expect(session).toMatchObject({ sandbox: { warm: true }, cache: { status: "hit" } });
    expect(pooledIds).toContain(getContainerId(first));
  });

  test("run uncached steps with their own variables", async () => {
    expect(await runInBothSessions("cat step")).toEqual(["first", "second"]);
  });

  test("have their own files", async () => {
    expect(await runInBothSessions("ls")).toEqual(["first\nstep", "second\nstep"]);
  });

  test("have their own credentials", async () => {
    expect(await runInBothSessions(`echo "\${TOKEN#fake-secret-}"`)).toEqual(["first", "second"]);
  });

  test("have their own network policies", async () => {
    const command = `${checkpoint.requestCommand} 2>/dev/null && echo online || echo offline`;
    expect(await runInBothSessions(command)).toEqual(["online", "offline"]);
  });

  test("have their own command policies", async () => {
    expect((await berth.request("POST", `sessions/${first.id}/exec`, { command: "uname" })).status).toBe(403);
    expect(await berth.runShell(second, "uname")).toBe("Linux");
  });

  test("remove their container when they are deleted", () => deleteSessionAndWait(berth, first));
});

describe("three concurrent sessions from a pool of one", () => {
  let environment: EnvironmentReference;
  let pooledId: string;
  let sessions: Session[];
  beforeAll(async () => {
    environment = await createPooledEnvironment(1, { setup_commands: ["echo used >>/uses"] });
    [pooledId] = await waitForFullPool(berth, environment);
    sessions = await Promise.all([1, 2, 3].map(() => berth.createReadySession(environment)));
  });

  test("give the pooled sandbox to exactly one session", () => {
    const pooledSessions = sessions.filter((session) => getContainerId(session) === pooledId);
    expect(pooledSessions).toMatchObject([{ sandbox: { warm: true } }]);
  });

  test("share no sandbox", async () => {
    expect(new Set(sessions.map(getContainerId)).size).toBe(3);
    for (const session of sessions) expect(await berth.runShell(session, "cat /uses")).toBe("used");
  });

  test("are followed by a refill of the pool", async () => {
    expect(await waitForFullPool(berth, environment, sessions.map(getContainerId))).toHaveLength(1);
  });
});

describe("a pool whose environment is updated and then rebuilt", () => {
  let environment: EnvironmentReference;
  let replacedIds: string[];
  let rebuiltIds: string[];
  let session: Session;
  beforeAll(async () => {
    environment = await createPooledEnvironment(1, { setup_commands: [buildRandomValueStep("before")] });
    const originalIds = await waitForFullPool(berth, environment);
    await updateEnvironmentConfig(berth, environment, { setup_commands: [buildRandomValueStep("after")] });
    const updatedIds = await waitForFullPool(berth, environment, originalIds);
    await runEnvironmentBuild(berth, environment, { fresh: true });
    rebuiltIds = await waitForFullPool(berth, environment, updatedIds);
    replacedIds = [...originalIds, ...updatedIds];
    session = await berth.createReadySession(environment);
  });

  test("gives a session the sandbox from the latest build", () => {
    expect([getContainerId(session)]).toEqual(rebuiltIds);
  });

  test("removes the replaced sandboxes", () => waitForDockerObjectRemoval(berth, ...replacedIds));

  test("removes only the unassigned sandboxes when the environment is deleted", async () => {
    const pooledIds = await waitForFullPool(berth, environment, rebuiltIds);
    await berth.call("DELETE", `environments/${environment.environment_id}`);
    await waitForDockerObjectRemoval(berth, ...pooledIds);
    expect(await berth.runShell(session, "test ! -e /before && ls /after")).toBe("/after");
  });
});

describe("a pool whose stage fails", () => {
  let checkpoint: Checkpoint;
  let environment: EnvironmentReference;
  beforeAll(async () => {
    checkpoint = await upstream.createCheckpoint("failing", "fail");
    environment = await createPooledEnvironment(1, { setup_commands: [buildCachedStep(checkpoint.requestCommand)] });
    await waitUntil("the pool has an error", async () => (await getEnvironmentPool(berth, environment)).error);
  });

  test("reports the step's error", async () => {
    const error = expect.stringContaining("setup_commands[0]: exited with code 1");
    expect(await getEnvironmentPool(berth, environment)).toMatchObject({ size: 1, ready: 0, error });
  });

  test("does not prevent a session from starting in a new sandbox", async () => {
    await checkpoint.setMode("pass");
    expect((await berth.createReadySession(environment)).sandbox?.warm).toBe(false);
  });
});

describe("a pooled sandbox whose container was killed", () => {
  let environment: EnvironmentReference;
  let killedId: string;
  let session: Session;
  beforeAll(async () => {
    environment = await createPooledEnvironment(1);
    [killedId] = await waitForFullPool(berth, environment);
    await runDocker(["kill", killedId]);
    session = await berth.createReadySession(environment);
  });

  test("is not assigned to a session", async () => {
    expect(getContainerId(session)).not.toBe(killedId);
    expect(await berth.runShell(session, "echo ok")).toBe("ok");
  });

  test("is replaced", async () => {
    await waitForDockerObjectRemoval(berth, killedId);
    expect(await waitForFullPool(berth, environment, [killedId])).toHaveLength(1);
  });
});

test("bypasses the pool for a session with a different user, different limits or a host directory", async () => {
  const environment = await createPooledEnvironment(1);
  const pooledIds = await waitForFullPool(berth, environment);
  const overrides = [
    { config: { user: "4321" } },
    { config: { limits: { pids: 64 } } },
    { resources: [berth.hostMount] },
  ];
  const sessions = await Promise.all(
    overrides.map((fields) => berth.createReadySession({ ...environment, ...fields })),
  );
  expect(sessions.map(({ sandbox }) => sandbox?.warm)).toEqual([false, false, false]);
  expect(await waitForFullPool(berth, environment)).toEqual(pooledIds);
});
