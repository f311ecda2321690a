import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { findStep } from "../../support/session-requests.ts";
import { sleep, waitUntil } from "../../support/wait.ts";
import {
  buildBusyboxRequest,
  CommandGate,
  createSessionInMidStep,
  getContainerId,
  listEventsByType,
  suspendWorker,
  waitForContainerRemoval,
} from "./helpers.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

/** Resumes or starts the API and the first worker, so that a failed test does not affect later ones. */
async function restoreDaemons(): Promise<void> {
  berth.worker.sendSignal("SIGCONT");
  for (const daemon of [berth.api, berth.worker]) if (!daemon.isRunning) await daemon.start();
}

async function restartWorker(signal: NodeJS.Signals): Promise<void> {
  await berth.worker.stop(signal);
  await berth.worker.start();
}

async function waitForLogGrowth(session: Session): Promise<void> {
  const getLogLength = async () => (await berth.getStepLog(session, "setup-0")).length;
  const initialLength = await getLogLength();
  await waitUntil("the step's log grows", async () => (await getLogLength()) > initialLength);
}

async function replaceWorkerAndResumeIt(session: Session): Promise<void> {
  await suspendWorker(berth, berth.worker);
  await berth.addWorker().start();
  await waitForLogGrowth(session);
  berth.worker.sendSignal("SIGCONT");
}

describe.each([
  ["is killed", "sigkill", () => restartWorker("SIGKILL")],
  ["is restarted gracefully", "sigterm", () => restartWorker("SIGTERM")],
  ["resumes after another worker took over", "takeover", replaceWorkerAndResumeIt],
])("when a step's worker %s", (_, outputFilename, injectFault) => {
  let gate: CommandGate;
  let session: Session;
  beforeAll(async () => {
    gate = new CommandGate(berth);
    // Prints 1, 2, 3 and so on until the gate opens, and writes a copy to the host directory.
    const printNumber = `n=$((n + 1)); echo $n; echo $n >>/host/${outputFilename}`;
    const command = `${gate.recordStartCommand}; until ${gate.isOpenCommand}; do ${printNumber}; sleep 0.02; done`;
    const created = await berth.createSession(buildBusyboxRequest(berth, [command]));
    await waitForLogGrowth(created);
    await injectFault(created);
    await waitForLogGrowth(created);
    gate.open();
    session = await berth.waitForPhase(created, "ready");
  });
  afterAll(async () => {
    for (const worker of berth.workers.slice(1)) await worker.stop("SIGTERM");
    await restoreDaemons();
  });

  test("runs the step once", () => {
    expect(findStep(session, "setup-0")).toMatchObject({ state: "succeeded", attempt: 1 });
    expect(gate.startCount).toBe(1);
  });

  test("stores each log line exactly once", async () => {
    expect(await berth.getStepLog(session, "setup-0")).toBe(`${berth.readHostLines(outputFilename).join("\n")}\n`);
  });

  test("records no session error", async () => {
    expect(await listEventsByType(berth, session, "session.error")).toEqual([]);
  });
});

describe("a session", () => {
  afterEach(restoreDaemons);

  test("stays ready when a worker resumes after its step's run journal entry was deleted", async () => {
    const { gate, session } = await createSessionInMidStep(berth);
    await suspendWorker(berth, berth.worker);
    const secondWorker = await berth.addWorker().start();
    gate.open();
    await berth.waitForPhase(session, "ready");
    berth.worker.sendSignal("SIGCONT");
    await secondWorker.stop("SIGTERM");
    // This command uses the resumed worker's shell channel after the stale step attempt has used it.
    await waitUntil("the resumed worker runs a command", () => berth.runShell(session, "sleep 1; echo ok"));
    expect((await berth.getSession(session)).phase).toBe("ready");
    expect(gate.startCount).toBe(1);
  });

  test("repeats a failed ready check whose timeout elapsed while the worker was suspended", async () => {
    const firstCheck = new CommandGate(berth);
    const command = `[ -e /tmp/checked ] || { touch /tmp/checked; ${firstCheck.command}; exit 1; }`;
    const service = { command: "sleep 600", background: true, ready_check: { command, timeout_seconds: 2 } };
    const session = await berth.createSession(buildBusyboxRequest(berth, [service]));
    await firstCheck.waitForStarts();
    await suspendWorker(berth, berth.worker);
    firstCheck.open();
    await sleep(service.ready_check.timeout_seconds * 1000 + 100);
    berth.worker.sendSignal("SIGCONT");
    expect(await berth.getSession(session, 60)).toMatchObject({ phase: "ready", error: null });
  });

  test("runs a step once when the API is killed", async () => {
    const { gate, session } = await createSessionInMidStep(berth);
    await berth.api.stop();
    gate.open();
    await berth.api.start();
    expect(findStep(await berth.waitForPhase(session, "ready"), "setup-0")?.attempt).toBe(1);
    expect(gate.startCount).toBe(1);
  });

  test("leaves no container when its worker is killed during its deletion", async () => {
    const sessions = await Promise.all([1, 2, 3].map(async () => (await createSessionInMidStep(berth)).session));
    // The delays put each deletion at a different stage when the worker is killed.
    for (const { id } of sessions) {
      await berth.call("DELETE", `sessions/${id}`);
      await sleep(50);
    }
    await restartWorker("SIGKILL");
    for (const session of sessions) {
      await waitForContainerRemoval(berth, session);
      expect(await berth.getSession(session)).toMatchObject({ phase: "terminated", termination_reason: "deleted" });
    }
  });
});

describe("while no worker is running", () => {
  let session: Session;
  let events: object[];
  let failingStep: CommandGate;
  let failingSession: Session;
  let restartedSession: Session;
  let serviceSession: Session;
  beforeAll(async () => {
    failingStep = new CommandGate(berth);
    const service = { command: "echo $$ >/tmp/pid; exec sleep 600", background: true };
    [session, failingSession, restartedSession, serviceSession] = await Promise.all([
      berth.createReadySession(buildBusyboxRequest(berth, ["echo output"])),
      berth.createSession(buildBusyboxRequest(berth, [`${failingStep.command}; echo final output; exit 7`])),
      berth.createReadySession(buildBusyboxRequest(berth, [])),
      berth.createReadySession(buildBusyboxRequest(berth, [service])),
      failingStep.waitForStarts(),
    ]);
    events = await berth.listEvents(session);
    await berth.worker.stop();
  });

  test("returns a session", async () => {
    expect(await berth.getSession(session)).toEqual(session);
  });

  test("lists sessions", async () => {
    expect((await berth.call("GET", "sessions?phase=ready")).data).toContainEqual(session);
  });

  test("lists events", async () => {
    expect(await berth.listEvents(session)).toEqual(events);
  });

  test("returns a step's log", async () => {
    expect(await berth.getStepLog(session, "setup-0")).toBe("output\n");
  });

  test("rejects exec with 503", async () => {
    expect((await berth.request("POST", `sessions/${session.id}/exec`, { command: "true" })).status).toBe(503);
  });

  describe("and after a worker has started again", () => {
    let queuedSession: Session;
    beforeAll(async () => {
      queuedSession = await berth.createSession(buildBusyboxRequest(berth, []));
      await berth.call("DELETE", `sessions/${session.id}`);
      expect(await berth.listContainers(session)).toHaveLength(1);
      failingStep.open();
      await runDocker(["restart", getContainerId(restartedSession)]);
      await berth.worker.start();
    });

    test("sets up a session that was created during the outage", async () => {
      expect((await berth.waitForPhase(queuedSession, "ready")).error).toBeNull();
    });

    test("removes the container of a session that was deleted during the outage", async () => {
      await waitForContainerRemoval(berth, session);
    });

    test("records the result of a step that failed during the outage", async () => {
      const { error } = await berth.waitForPhase(failingSession, "failed");
      expect(error).toMatchObject({ exit_code: 7, output: "final output\n" });
      expect(failingStep.startCount).toBe(1);
    });

    test("detects a sandbox that was restarted during the outage", async () => {
      expect((await berth.waitForPhase(restartedSession, "uncertain")).error?.code).toBe("sandbox_restarted");
    });

    test("resumes monitoring a running service", async () => {
      // Wait until the worker has reconciled its sandboxes, so that a false failure would be visible.
      await berth.waitForPhase(restartedSession, "uncertain");
      expect((await berth.getSession(serviceSession)).phase).toBe("ready");
      await berth.runShell(serviceSession, "kill $(cat /tmp/pid)");
      expect((await berth.waitForPhase(serviceSession, "failed")).error?.code).toBe("service_exited");
    });
  });
});
