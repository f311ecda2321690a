import { MiB } from "../../../core/limits.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import type { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  backdateCacheEntries,
  buildCachedStep,
  buildRandomDataStep,
  createTestEnvironment,
  deleteSessionAndWait,
  dockerObjectExists,
  type EnvironmentReference,
  getEnvironmentPool,
  getSandboxImageId,
  runEnvironmentBuild,
  startWithUpstream,
  waitForBuildResult,
  waitForDockerObjectRemoval,
  waitForFullPool,
} from "./helpers.ts";
import type { Checkpoint, MockUpstream } from "./mock-upstream.ts";

let berth: Installation;
let upstream: MockUpstream;
beforeAll(async () => {
  [berth, upstream] = await startWithUpstream({ BERTH_MAX_SANDBOXES: "2", BERTH_CACHE_SIZE: "5MiB" });
});
afterAll(() => Promise.all([berth.destroy(), upstream.stop()]));

/** Deletes all environments and sessions. Each suite needs the host's whole capacity of two sandboxes. */
async function freeHostCapacity(): Promise<void> {
  for (const collection of ["environments", "sessions"]) {
    for (const { id } of (await berth.call("GET", collection)).data) await berth.call("DELETE", `${collection}/${id}`);
  }
}

/** Returns the only running build. The `claim` column is its deduplication key, which is cleared when it ends. */
const getRunningBuild = () =>
  berth.query<{ id: string }>("select id from sessions where purpose = 'build' and claim is not null")[0];

describe("when the API and the worker are killed during a build", () => {
  let pooledEnvironment: EnvironmentReference;
  let pooledIds: string[];
  let checkpoint: Checkpoint;
  let stepOutput: string;
  beforeAll(async () => {
    pooledEnvironment = await createTestEnvironment(berth, { pool: { size: 1 } });
    pooledIds = await waitForFullPool(berth, pooledEnvironment);
    checkpoint = await upstream.createCheckpoint("killed", "hold");
    const step = buildCachedStep(`echo started >>/log; ${checkpoint.requestCommand}; echo ended >>/log`);
    const created = await berth.createSession(buildSessionRequest([step]));
    await checkpoint.waitForRequests();
    await Promise.all([berth.api.stop(), berth.worker.stop()]);
    await checkpoint.setMode("pass");
    await Promise.all([berth.api.start(), berth.worker.start()]);
    const session = await berth.waitForPhase(created, "ready");
    stepOutput = await berth.runShell(session, "cat /log");
    await deleteSessionAndWait(berth, session);
  });
  afterAll(freeHostCapacity);

  test("runs the build's step once, to completion", async () => {
    expect(stepOutput).toBe("started\nended");
    expect(await checkpoint.getRequestCount()).toBe(1);
  });

  test("keeps the pooled sandboxes", async () => {
    expect((await berth.createReadySession(pooledEnvironment)).sandbox).toMatchObject({ id: pooledIds[0], warm: true });
  });
});

describe("when one build loses its container and the next is cancelled", () => {
  let firstStep: Checkpoint;
  let lostBuild: { id: string };
  let cancelledBuild: { id: string };
  let session: Session;
  let fileContent: string;
  beforeAll(async () => {
    firstStep = await upstream.createCheckpoint("first-step");
    const secondStep = await upstream.createCheckpoint("second-step", "hold");
    const created = await berth.createSession(
      buildSessionRequest([
        buildCachedStep(firstStep.requestCommand),
        buildCachedStep(`cat /proc/sys/kernel/random/uuid | tee -a /log; ${secondStep.requestCommand}`),
      ]),
    );
    await secondStep.waitForRequests();
    await waitUntil("the session has the first build's log", () => berth.getStepLog(created, "setup-1"));
    lostBuild = getRunningBuild();
    await runDocker(["rm", "--force", ...(await berth.listContainers(lostBuild))]);
    await secondStep.waitForRequests(2);
    cancelledBuild = getRunningBuild();
    await runTemporalCli(["workflow", "cancel", "--workflow-id", cancelledBuild.id]);
    await secondStep.waitForRequests(3);
    await secondStep.setMode("pass");
    session = await berth.waitForPhase(created, "ready");
    fileContent = await berth.runShell(session, "cat /log");
  });
  afterAll(freeHostCapacity);

  test("discards the changes of the interrupted steps", () => {
    expect(fileContent).toMatch(/^[0-9a-f-]{36}$/);
  });

  test("copies the successful build's log to the session", async () => {
    expect(await berth.getStepLog(session, "setup-1")).toContain(fileContent);
  });

  test("reuses the step that had completed", async () => {
    expect(await firstStep.getRequestCount()).toBe(1);
  });

  test("reports the build that lost its container as failed", async () => {
    expect((await waitForBuildResult(berth, lostBuild)).state).toBe("failed");
  });

  test("reports the other build as cancelled", async () => {
    expect((await waitForBuildResult(berth, cancelledBuild)).state).toBe("cancelled");
  });
});

describe("a pool that uses the host's whole capacity", () => {
  let environment: EnvironmentReference;
  let pooledIds: string[];
  let sessions: Session[];
  beforeAll(async () => {
    environment = await createTestEnvironment(berth, { pool: { size: 2 } });
    pooledIds = await waitForFullPool(berth, environment);
    sessions = await Promise.all([1, 2].map(() => berth.createReadySession({ config: {} })));
  });
  afterAll(freeHostCapacity);

  test("evicts pooled sandboxes when the host is at capacity", async () => {
    await waitForDockerObjectRemoval(berth, ...pooledIds);
    expect(await getEnvironmentPool(berth, environment)).toMatchObject({ size: 2, ready: 0, error: null });
  });

  test("refills the pool when capacity is free", async () => {
    await Promise.all(sessions.map((session) => deleteSessionAndWait(berth, session)));
    expect(await waitForFullPool(berth, environment, pooledIds)).toHaveLength(2);
  });
});

describe("when the cache exceeds BERTH_CACHE_SIZE", () => {
  let unusedEnvironment: EnvironmentReference;
  let newestEnvironment: EnvironmentReference;
  let inUseImageId: string;
  beforeAll(async () => {
    const createEnvironment = (filename: string) =>
      createTestEnvironment(berth, { setup_commands: [buildRandomDataStep(filename, 2 * MiB)] });
    const liveSession = await berth.createReadySession(await createEnvironment("oldest"));
    inUseImageId = await getSandboxImageId(berth, liveSession);
    unusedEnvironment = await createEnvironment("unused");
    const deletedSession = await berth.createReadySession(unusedEnvironment);
    const unusedImageId = await getSandboxImageId(berth, deletedSession);
    await deleteSessionAndWait(berth, deletedSession);
    newestEnvironment = await createEnvironment("newest");
    await runEnvironmentBuild(berth, newestEnvironment);
    backdateCacheEntries(berth);
    await waitForDockerObjectRemoval(berth, unusedImageId);
  });

  test("keeps an older stage that a sandbox is using", async () => {
    expect(await dockerObjectExists(berth, inUseImageId)).toBe(true);
  });

  test("keeps the most recently used stage", async () => {
    const session = await berth.createReadySession(newestEnvironment);
    await deleteSessionAndWait(berth, session);
    expect(session.cache?.status).toBe("hit");
  });

  test("evicts the least recently used stage that no sandbox is using", async () => {
    expect((await berth.createReadySession(unusedEnvironment)).cache?.miss_reason?.code).toBe("evicted");
  });
});
