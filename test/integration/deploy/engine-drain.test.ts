/** Runs the lifecycle hooks of the chart's engine pod against a real engine and worker. */

import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { runOrThrow } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";
import { describeWithIsolatedEngine } from "../crash/helpers.ts";

describeWithIsolatedEngine("the engine pod's hooks", () => {
  let engine: DedicatedEngine;
  let berth: Installation;

  const runHook = (...args: string[]) => runOrThrow("sh", ["deploy/chart/files/engine.sh", ...args], engine.env);
  const runPreStopHook = (drainSeconds: number) => runHook("leave", String(drainSeconds));
  const getHost = async () => (await berth.call("GET", "hosts")).data[0];
  const createBusyboxSession = () => berth.createReadySession({ config: { image: LAB.busyboxImage } });

  /** Runs the postStart hook, and waits until the worker has restored the host's state and removed its volumes. */
  async function runPostStartHook() {
    await runHook("arrive");
    await waitUntil("the drain request's volumes are removed", async () => (await engine.listVolumes()).length === 0);
  }

  beforeAll(async () => {
    engine = await DedicatedEngine.create();
    berth = await Installation.start(engine.env);
    await waitUntil("the host is registered", getHost);
  });

  afterEach(async () => {
    await runPostStartHook();
    await berth.call("POST", `hosts/${(await getHost()).id}/uncordon`);
  });

  afterAll(async () => {
    await berth?.destroy();
    await engine?.destroy();
  });

  test("preStop waits until the last session has ended", async () => {
    const session = await createBusyboxSession();
    let hasHookExited = false;
    const hookExit = runPreStopHook(3600).finally(() => {
      hasHookExited = true;
    });
    await waitUntil("the host is draining", async () => (await getHost()).state === "draining");
    expect(await berth.runShell(session, "echo running")).toBe("running");
    expect(await engine.listVolumes()).not.toContain("berth-leaving-drained");
    expect(hasHookExited).toBe(false);

    await berth.call("DELETE", `sessions/${session.id}`);
    await hookExit;
    expect(await engine.listVolumes()).toContain("berth-leaving-drained");
  });

  test("preStop terminates the remaining sessions at the drain deadline", async () => {
    const session = await createBusyboxSession();
    await runPreStopHook(0);
    expect((await berth.waitForPhase(session, "terminated")).termination_reason).toBe("host_drained");
  });

  test("postStart reactivates a host that was active before the drain", async () => {
    await runPreStopHook(0);
    expect((await getHost()).state).toBe("draining");
    await runPostStartHook();
    expect((await getHost()).state).toBe("active");
  });

  test("postStart keeps a host cordoned that was cordoned before the drain", async () => {
    await berth.call("POST", `hosts/${(await getHost()).id}/cordon`);
    await runPreStopHook(0);
    expect((await getHost()).state).toBe("draining");
    await runPostStartHook();
    expect((await getHost()).state).toBe("cordoned");
  });
});
