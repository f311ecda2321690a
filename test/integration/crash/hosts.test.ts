import type { Host } from "../../../core/schemas/responses/hosts.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import type { Daemon } from "../../support/daemon.ts";
import { DedicatedEngine } from "../../support/dedicated-engine.ts";
import { Installation } from "../../support/installation.ts";
import type { ProcessResult } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  buildBusyboxRequest,
  buildConflictResponse,
  CommandGate,
  createSessionInMidStep,
  DETECTION_TIMEOUT_MS,
  describeWithIsolatedEngine,
  getContainerId,
  hasNetwork,
  listEventsByType,
  requestResolve,
  suspendWorker,
  waitForContainerRemoval,
} from "./helpers.ts";

/** Nothing listens on an isolated engine's loopback interface, so a pull of this image fails immediately. */
const UNPULLABLE_IMAGE = "127.0.0.1:1/unpullable";

describeWithIsolatedEngine("with two hosts of two sandboxes each", () => {
  let berth: Installation;
  /** The host on the lab's main engine. It stays online. */
  let primaryHostId: string;
  /** The host that the tests drain and take offline. */
  let secondaryHostId: string;
  let secondaryEngine: DedicatedEngine;
  let secondaryWorker: Daemon;

  const listHosts = async (): Promise<Host[]> => JSON.parse((await berth.runCli(["hosts", "--json"])).stdout);
  const getSecondaryHost = (): Promise<Host> => berth.call("GET", `hosts/${secondaryHostId}`);
  const sendHostAction = (hostId: string, action: string) => berth.call("POST", `hosts/${hostId}/${action}`, {});
  const deleteSession = ({ id }: Session) => berth.call("DELETE", `sessions/${id}`);
  const createReadySession = () => berth.createReadySession(buildBusyboxRequest(berth, []));

  async function createQueuedSession(): Promise<Session> {
    const session = await berth.createSession(buildBusyboxRequest(berth, []));
    await waitUntil("queued_reason is set", async () => (await berth.getSession(session)).queued_reason);
    return berth.getSession(session);
  }

  /** Runs `createSessions` while the primary host is cordoned. */
  async function createOnSecondaryHost<Result>(createSessions: () => Promise<Result>): Promise<Result> {
    await sendHostAction(primaryHostId, "cordon");
    const result = await createSessions();
    await sendHostAction(primaryHostId, "uncordon");
    return result;
  }

  /** Deletes all sessions and uncordons both hosts. */
  async function resetHosts(): Promise<void> {
    for (const session of (await berth.call("GET", "sessions?limit=100")).data) await deleteSession(session);
    for (const hostId of [primaryHostId, secondaryHostId]) await sendHostAction(hostId, "uncordon");
  }

  beforeAll(async () => {
    const settings = { BERTH_MAX_SANDBOXES: "2", BERTH_HOST_LOST_SECONDS: "10" };
    [berth, secondaryEngine] = await Promise.all([Installation.start(settings), DedicatedEngine.create()]);
    primaryHostId = (await listHosts())[0]?.id ?? "";
    secondaryWorker = await berth.addWorker(secondaryEngine.env).start();
    secondaryHostId = (await listHosts()).find(({ id }) => id !== primaryHostId)?.id ?? "";
  });
  afterAll(async () => {
    await berth.destroy();
    await secondaryEngine.destroy();
  });

  describe("placement", () => {
    let sessions: Session[];
    beforeAll(async () => {
      sessions = [await createReadySession(), await createReadySession()];
    });
    afterAll(resetHosts);

    test("chooses the host with the most free capacity", () => {
      expect(sessions.map(({ sandbox }) => sandbox?.host).sort()).toEqual([primaryHostId, secondaryHostId].sort());
    });

    test("creates each container on the chosen host's engine", async () => {
      for (const session of sessions) {
        const env = session.sandbox?.host === secondaryHostId ? secondaryEngine.env : {};
        expect(await berth.listContainers(session, env)).toEqual([getContainerId(session)]);
      }
    });

    test("routes commands to both hosts", async () => {
      for (const session of sessions) expect(await berth.runShell(session, "echo ok")).toBe("ok");
    });

    describe("when both hosts are full", () => {
      let runningSession: Session;
      let firstQueued: Session;
      let secondQueued: Session;
      beforeAll(async () => {
        [runningSession] = await Promise.all([createReadySession(), createReadySession()]);
        firstQueued = await createQueuedSession();
        secondQueued = await createQueuedSession();
      });

      test("queues a session with a reason", () => {
        expect(firstQueued).toMatchObject({ phase: "queued", queued_reason: "every host is full", sandbox: null });
      });

      test("shows the usage in berth hosts", async () => {
        expect((await berth.runCli(["hosts"])).stdout.match(/active +2\/2/g)).toHaveLength(2);
      });

      test("gives freed capacity to the oldest queued session", async () => {
        await deleteSession(runningSession);
        const newest = await berth.createSession(buildBusyboxRequest(berth, []));
        expect(await berth.waitForPhase(firstQueued, "ready")).toMatchObject({ queued_reason: null });
        for (const session of [secondQueued, newest]) expect((await berth.getSession(session)).phase).toBe("queued");
      });
    });
  });

  describe("cordoning", () => {
    let existingSession: Session;
    let newSessions: Session[];
    let queuedSession: Session;
    beforeAll(async () => {
      existingSession = await createOnSecondaryHost(createReadySession);
      await berth.runCli(["hosts", "cordon", secondaryHostId]);
      newSessions = await Promise.all([createReadySession(), createReadySession()]);
      await berth.runCli(["hosts", "cordon", primaryHostId]);
      queuedSession = await createQueuedSession();
    });
    afterAll(resetHosts);

    test("places no new session on a cordoned host", () => {
      expect(newSessions.map(({ sandbox }) => sandbox?.host)).toEqual([primaryHostId, primaryHostId]);
    });

    test("queues a session when every host is cordoned", () => {
      expect(queuedSession.queued_reason).toBe("every host is cordoned or draining");
    });

    test("keeps a cordoned host's sessions running", async () => {
      expect(await berth.runShell(existingSession, "echo ok")).toBe("ok");
    });

    test("places a queued session when a host is uncordoned", async () => {
      await berth.runCli(["hosts", "uncordon", secondaryHostId]);
      expect((await berth.waitForPhase(queuedSession, "ready")).sandbox?.host).toBe(secondaryHostId);
    });
  });

  describe("draining", () => {
    let session: Session;
    let pendingDrain: Promise<ProcessResult>;
    beforeAll(async () => {
      session = await createOnSecondaryHost(createReadySession);
      pendingDrain = berth.runCli(["hosts", "drain", secondaryHostId, "--json"]);
      await waitUntil("the host is draining", async () => (await getSecondaryHost()).state === "draining");
    });
    afterAll(resetHosts);

    test("rejects a TTL extension", async () => {
      const response = await berth.request("POST", `sessions/${session.id}/extend`, { ttl_seconds: 60 });
      expect(response).toMatchObject(buildConflictResponse("host_draining"));
    });

    test("keeps sessions running while there is no deadline", async () => {
      expect(await berth.runShell(session, "echo ok")).toBe("ok");
    });

    describe("after the deadline", () => {
      beforeAll(async () => {
        expect((await berth.runCli(["hosts", "drain", secondaryHostId, "--deadline", "1"])).code).toBe(0);
      });

      test("completes the drain command that was waiting", async () => {
        expect(JSON.parse((await pendingDrain).stdout)).toMatchObject({ state: "draining", sandboxes: 0 });
      });

      test("terminates the host's sessions", async () => {
        expect((await berth.getSession(session)).termination_reason).toBe("host_drained");
        await waitForContainerRemoval(berth, session, secondaryEngine.env);
      });
    });
  });

  describe("a host whose worker is suspended until it is lost, and then resumed", () => {
    /** A session whose command was running when the worker was suspended. */
    let started: { gate: CommandGate; session: Session };
    /** A session that was placed on the host after the worker was suspended. */
    let unstarted: { gate: CommandGate; session: Session };
    let retryResponse: ApiResponse;
    beforeAll(async () => {
      const gate = new CommandGate(berth);
      try {
        const placed = await createOnSecondaryHost(async () => {
          started = await createSessionInMidStep(berth);
          await suspendWorker(berth, secondaryWorker);
          const created = await berth.createSession(buildBusyboxRequest(berth, [gate.recordStartCommand]));
          return berth.waitForPhase(created, "initializing");
        });
        unstarted = { gate, session: await berth.waitForPhase(placed, "ready") };
        started.session = await berth.waitForPhase(started.session, "uncertain");
        retryResponse = await requestResolve(berth, started.session, "retry");
      } finally {
        secondaryWorker.sendSignal("SIGCONT");
      }
    });
    afterAll(resetHosts);

    test("moves a session that has started no command to another host", async () => {
      expect(unstarted.session.sandbox?.host).toBe(primaryHostId);
      const events = await listEventsByType(berth, unstarted.session, "session.moved");
      expect(events).toMatchObject([{ from_host: secondaryHostId }]);
    });

    test("makes a session that has started a command uncertain", () => {
      expect(started.session.error?.code).toBe("host_lost");
    });

    test("rejects retry while the host is offline", () => {
      expect(retryResponse).toMatchObject(buildConflictResponse("cannot_resolve"));
    });

    test("blocks the uncertain session's network when the worker resumes", async () => {
      const isBlocked = async () => !(await hasNetwork(getContainerId(started.session), secondaryEngine.env));
      await waitUntil("the sandbox has no network interface", isBlocked, 30_000);
    });

    test("starts each command once", () => {
      expect([started.gate.startCount, unstarted.gate.startCount]).toEqual([1, 1]);
    });

    test("accepts skip when the host is online again", async () => {
      started.gate.open();
      await waitUntil("the host is online", async () => (await getSecondaryHost()).online);
      expect((await requestResolve(berth, started.session, "skip")).body.phase).toBe("ready");
    });

    test("leaves no container of the moved session on the host", async () => {
      await waitForContainerRemoval(berth, unstarted.session, secondaryEngine.env);
    });
  });

  describe("a host whose worker is stopped until it is lost, and then restarted", () => {
    let readySession: Session;
    let recreatedSession: Session;
    let sessionWithoutImage: Session;
    beforeAll(async () => {
      await createOnSecondaryHost(async () => {
        readySession = await createReadySession();
        sessionWithoutImage = await berth.createSessionAndWait({ config: { image: UNPULLABLE_IMAGE } });
      });
      expect(sessionWithoutImage.error?.code).toBe("image_unavailable");
      await secondaryWorker.stop();
      await berth.waitForPhase(readySession, "uncertain");
      recreatedSession = (await requestResolve(berth, readySession, "recreate")).body;
      await secondaryWorker.start();
    });

    test("recreates a session on another host", () => {
      expect(recreatedSession).toMatchObject({ phase: "ready", sandbox: { host: primaryHostId } });
    });

    test("removes the recreated session's old container", async () => {
      await waitForContainerRemoval(berth, readySession, secondaryEngine.env);
    });

    describe("a session that failed there before it had a container", () => {
      let retriedSession: Session;
      beforeAll(async () => {
        await waitForContainerRemoval(berth, readySession, secondaryEngine.env);
        await secondaryEngine.runDocker("tag", readySession.sandbox?.image_digest ?? "", UNPULLABLE_IMAGE);
        retriedSession = (await requestResolve(berth, sessionWithoutImage, "retry")).body;
      });

      test("becomes ready after retry", () => {
        expect(retriedSession.phase).toBe("ready");
      });

      test("becomes uncertain within 5 s when its new container is killed", async () => {
        await secondaryEngine.runDocker("kill", getContainerId(retriedSession));
        const { error } = await berth.waitForPhase(retriedSession, "uncertain", DETECTION_TIMEOUT_MS);
        expect(error?.code).toBe("sandbox_stopped");
      });
    });
  });
});
