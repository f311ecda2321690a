/**
 * Docker has two image stores. All other suites run on the containerd store. This one also covers the older `overlay2`
 * graph driver, which commits, measures and removes images differently.
 */
import { KiB, MiB } from "../../../core/limits.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import type { EnvOverrides } from "../../support/processes.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { describeWithIsolatedEngine } from "../crash/helpers.ts";
import {
  backdateCacheEntries,
  buildRandomDataStep,
  deleteSessionAndWait,
  dockerObjectExists,
  getSandboxImageId,
  listCommandStates,
  waitForDockerObjectRemoval,
} from "./helpers.ts";

const CONTAINERD_DRIVER_STATUS = ["driver-type", "io.containerd.snapshotter.v1"];
const STAGE_SIZE_BYTES = 2 * MiB;

const getEngineInfo = async (env?: EnvOverrides) =>
  JSON.parse(await runDocker(["info", "--format", "{{json .}}"], env));

describeWithIsolatedEngine("the lab's main engine", () => {
  test("runs Docker 28 or later", async () => {
    expect(Number.parseInt((await getEngineInfo()).ServerVersion, 10)).toBeGreaterThanOrEqual(28);
  });

  test("uses the containerd image store", async () => {
    expect((await getEngineInfo()).DriverStatus).toContainEqual(CONTAINERD_DRIVER_STATUS);
  });
});

describeWithIsolatedEngine("an engine with the overlay2 graph driver", () => {
  let engine: DedicatedEngine;
  let berth: Installation;
  beforeAll(async () => {
    engine = await DedicatedEngine.create("--overlay2");
    // The cache has capacity for one stage.
    berth = await Installation.start({
      ...engine.env,
      BERTH_DEFAULT_IMAGE: LAB.busyboxImage,
      BERTH_CACHE_SIZE: "3MiB",
    });
  });
  afterAll(async () => {
    await berth.destroy();
    await engine.destroy();
  });

  test("reports overlay2 as its storage driver", async () => {
    const { Driver, DriverStatus } = await getEngineInfo(engine.env);
    expect(Driver).toBe("overlay2");
    expect(DriverStatus).not.toContainEqual(CONTAINERD_DRIVER_STATUS);
  });

  test("runs a session without a stage", async () => {
    const session = await berth.createReadySession(buildSessionRequest(["echo written >/file"]));
    expect(await berth.runShell(session, "cat /file")).toBe("written");
    await deleteSessionAndWait(berth, session);
  });

  describe("with a cached stage", () => {
    const request = buildSessionRequest([buildRandomDataStep("data", STAGE_SIZE_BYTES)]);
    let missSession: Session;
    let hitSession: Session;
    beforeAll(async () => {
      missSession = await berth.createReadySession(request);
      hitSession = await berth.createReadySession(request);
    });

    test("builds the stage for the first session", () => {
      expect(missSession.cache).toMatchObject({ status: "miss", miss_reason: { code: "first_build" } });
      expect(listCommandStates(missSession)).toEqual(["succeeded"]);
    });

    test("reuses the stage for the second session", async () => {
      expect([hitSession.cache?.status, ...listCommandStates(hitSession)]).toEqual(["hit", "cached"]);
      expect(await berth.runShell(hitSession, "md5sum /data")).toBe(await berth.runShell(missSession, "md5sum /data"));
    });

    test("records the size of the stage's layer", () => {
      const [{ size_bytes }] = berth.query<{ size_bytes: number }>("select size_bytes from cache_entries");
      expect(size_bytes).toBeGreaterThanOrEqual(STAGE_SIZE_BYTES);
      expect(size_bytes).toBeLessThan(STAGE_SIZE_BYTES + 64 * KiB);
    });

    test("evicts the stage when a newer one exceeds BERTH_CACHE_SIZE", async () => {
      const imageId = await getSandboxImageId(berth, hitSession);
      await Promise.all([missSession, hitSession].map((session) => deleteSessionAndWait(berth, session)));
      expect(await dockerObjectExists(berth, imageId)).toBe(true);
      await berth.createReadySession(buildSessionRequest([buildRandomDataStep("newer", STAGE_SIZE_BYTES)]));
      backdateCacheEntries(berth);
      await waitForDockerObjectRemoval(berth, imageId);
      expect((await berth.createReadySession(request)).cache?.miss_reason?.code).toBe("evicted");
    });
  });
});
