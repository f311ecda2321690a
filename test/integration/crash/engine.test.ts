import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { Installation } from "../../support/installation.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  buildBusyboxRequest,
  DETECTION_TIMEOUT_MS,
  describeWithIsolatedEngine,
  getContainerId,
  requestResolve,
  waitForContainerRemoval,
} from "./helpers.ts";

describeWithIsolatedEngine("on an engine with a small disk", () => {
  let engine: DedicatedEngine;
  let berth: Installation;
  let imageWithVolume: string;
  beforeAll(async () => {
    engine = await DedicatedEngine.create("--disk", "600M");
    [berth, imageWithVolume] = await Promise.all([Installation.start(engine.env), engine.addImageWithVolume()]);
  });
  afterAll(async () => {
    await berth.destroy();
    await engine.destroy();
  });

  const getVolumeName = (containerId: string) =>
    engine.runDocker("inspect", "-f", "{{(index .Mounts 0).Name}}", containerId);
  const listContainerIds = async () => (await engine.runDocker("ps", "-aq", "--no-trunc")).split("\n");

  describe("a step that fills the disk and prints nothing", () => {
    let failed: Session;
    let retried: Session;
    beforeAll(async () => {
      const command = "[ -e /tmp/fixed ] || cat /dev/zero >/tmp/filler 2>/dev/null";
      failed = await berth.createSessionAndWait(buildBusyboxRequest(berth, [command]));
      await berth.runShell(failed, "rm /tmp/filler; touch /tmp/fixed");
      retried = (await requestResolve(berth, failed, "retry")).body;
    });

    test("fails with disk_full", () => {
      expect(failed).toMatchObject({ phase: "failed", error: { code: "disk_full", step_id: "setup-0", output: "" } });
    });

    test("can be retried after space is freed", () => {
      expect(retried.phase).toBe("ready");
    });
  });

  describe("the engine reconciler", () => {
    const containerIds = { liveSession: "", otherInstallation: "", orphaned: "" };
    let initialVolumes: string[];
    const hasOnlyInitialVolumes = async () =>
      (await engine.listVolumes()).every((name) => initialVolumes.includes(name));

    /** Creates a container with a sandbox's labels, but without a row in the database. */
    function createOrphanedContainer(installationId: string): Promise<string> {
      const labels = [`berth.installation=${installationId}`, "berth.role=sandbox", "berth.sandbox=sbx_unknown"];
      return engine.runDocker("create", ...labels.flatMap((label) => ["--label", label]), imageWithVolume);
    }

    beforeAll(async () => {
      containerIds.liveSession = getContainerId(await berth.createReadySession({ config: { image: imageWithVolume } }));
      containerIds.otherInstallation = await createOrphanedContainer("other");
      initialVolumes = await engine.listVolumes();
      containerIds.orphaned = await createOrphanedContainer(berth.id);
      const isRemoved = async () => !(await listContainerIds()).includes(containerIds.orphaned);
      await waitUntil("the orphaned container is removed", isRemoved);
    });

    test("removes an orphaned container together with its volume", async () => {
      await waitUntil("the orphaned container's volume is removed", hasOnlyInitialVolumes);
    });

    test.each([
      ["another installation", "otherInstallation"],
      ["a live session", "liveSession"],
    ])("keeps the container and the volume of %s", async (_, key) => {
      expect(await listContainerIds()).toContain(containerIds[key]);
      expect(await engine.listVolumes()).toContain(await getVolumeName(containerIds[key]));
    });
  });

  test("removes a deleted session's volume when its container was removed externally", async () => {
    const session = await berth.createReadySession({ config: { image: imageWithVolume } });
    const volumeName = await getVolumeName(getContainerId(session));
    expect(await engine.listVolumes()).toContain(volumeName);
    await engine.runDocker("rm", "-f", getContainerId(session));
    await berth.call("DELETE", `sessions/${session.id}`);
    await waitForContainerRemoval(berth, session);
    await waitUntil("the volume is removed", async () => !(await engine.listVolumes()).includes(volumeName), 30_000);
  });

  describe("a ready session after an engine restart", () => {
    let session: Session;
    beforeAll(async () => {
      const ready = await berth.createReadySession(buildBusyboxRequest(berth, []));
      await engine.stop();
      await engine.start();
      session = await berth.waitForPhase(ready, "uncertain", DETECTION_TIMEOUT_MS);
    });

    test("is uncertain with sandbox_stopped", () => {
      expect(session.error?.code).toBe("sandbox_stopped");
    });

    test("becomes ready after recreate", async () => {
      expect((await requestResolve(berth, session, "recreate")).body.phase).toBe("ready");
    });
  });
});
