import { GiB } from "../../../core/limits.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { TOOLS_IMAGE } from "../../support/container-program.ts";
import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

const limits = { disk: "64MiB" };

const buildWriteCommand = (path, sizeMiB) => `dd if=/dev/zero of=${path} bs=1M count=${sizeMiB} conv=fsync`;

(LAB.isIsolated ? describe : describe.skip)("limits.disk", () => {
  let btrfsEngine: DedicatedEngine;
  let berth: Installation;

  beforeAll(async () => {
    btrfsEngine = await DedicatedEngine.create("--disk", "2G", "--btrfs");
    berth = await Installation.start({ BERTH_DEFAULT_IMAGE: LAB.busyboxImage });
  });
  afterAll(async () => {
    await berth?.destroy();
    await btrfsEngine.destroy();
  });

  test("is rejected while no engine can enforce it", async () => {
    const response = await berth.request("POST", "sessions", { config: { limits } });
    expect(getErrorSummary(response)).toEqual([
      400,
      "config.limits.disk",
      expect.stringContaining("cannot be enforced"),
    ]);
  });

  describe("on an engine with quotas", () => {
    beforeAll(() => berth.addWorker(btrfsEngine.env).start());

    test.each([LAB.busyboxImage, TOOLS_IMAGE])("limits writes, excluding the size of the image %s", async (image) => {
      const steps = [buildWriteCommand("within-limit", 56), buildWriteCommand("over-limit", 64)];
      const { error } = await berth.createSessionAndWait(buildSessionRequest(steps, { image, limits }));
      expect(error).toMatchObject({ code: "disk_full", step_id: "setup-1" });
    });

    describe("when a sandbox has reached its quota", () => {
      let fullSession: Session;
      let otherSession: Session;

      beforeAll(async () => {
        const createSession = () => berth.createReadySession({ config: { limits } });
        [fullSession, otherSession] = await Promise.all([createSession(), createSession()]);
        expect((await berth.exec(fullSession, buildWriteCommand("large", 128))).stderr).toMatch(/quota exceeded/i);
      });

      test("does not reduce another sandbox's quota", async () => {
        expect((await berth.exec(otherSession, buildWriteCommand("within-limit", 56))).exit_code).toBe(0);
      });

      test("allows writes again after a file is deleted", async () => {
        await berth.runShell(fullSession, "rm large; sync .");
        const canWrite = async () => (await berth.exec(fullSession, buildWriteCommand("small", 8))).exit_code === 0;
        await waitUntil("a write succeeds", canWrite);
      });
    });

    test("fails a session whose image declares a volume, which has no quota", async () => {
      const image = await btrfsEngine.addImageWithVolume();
      const { error } = await berth.createSessionAndWait({ config: { image, limits } });
      expect(error).toMatchObject({ code: "limit_unenforceable", message: expect.stringContaining("/data") });
    });

    test("defaults to 20 GiB", async () => {
      const hostWithoutQuotas = (await berth.call("GET", "hosts")).data.find((host) => !host.disk_limits);
      await berth.call("POST", `hosts/${hostWithoutQuotas.id}/cordon`);
      const { sandbox } = await berth.createReadySession({ config: {} });
      const sizeBytes = await btrfsEngine.runDocker(
        "inspect",
        "--format",
        "{{.HostConfig.StorageOpt.size}}",
        sandbox.id,
      );
      expect(Math.round(Number(sizeBytes) / GiB)).toBe(20);
    });
  });
});
