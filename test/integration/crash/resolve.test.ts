import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { findStep } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  buildBusyboxRequest,
  buildConflictResponse,
  CommandGate,
  createSessionInMidStep,
  getContainerId,
  hasNetwork,
  listEventsByType,
  requestResolve,
  waitForSandboxLoss,
} from "./helpers.ts";

const ACTIONS = ["retry", "skip", "recreate", "fail"];

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

/** Restarts the container, and waits until Berth has detected the restart. Until then it rejects `retry` and `skip`. */
async function restartSandbox(session: Session): Promise<void> {
  await runDocker(["restart", getContainerId(session)]);
  await waitForSandboxLoss(berth, session, "sandbox_restarted");
}

/** Creates a session with three steps, and restarts its sandbox during the second. */
async function createUncertainSession() {
  const [first, second, third] = [new CommandGate(berth), new CommandGate(berth), new CommandGate(berth)];
  const created = await berth.createSession(
    buildBusyboxRequest(berth, [first.recordStartCommand, second.command, third.recordStartCommand]),
  );
  await second.waitForStarts();
  await restartSandbox(await berth.getSession(created));
  second.open();
  return {
    uncertain: await berth.getSession(created),
    getStartCounts: () => [first, second, third].map(({ startCount }) => startCount),
  };
}

async function resolveWithApi(session: Session, action: string): Promise<Session> {
  return (await requestResolve(berth, session, action)).body;
}

async function resolveWithCli(session: Session, action: string): Promise<Session> {
  const { code, stdout } = await berth.runCli(["resolve", session.id, action, "--json"]);
  expect(code).toBe(0);
  return JSON.parse(stdout);
}

describe.each([
  ["API", resolveWithApi],
  ["CLI", resolveWithCli],
])("resolving an uncertain step with the %s", (_, resolveSession) => {
  const resultsByAction: Record<string, { uncertain: Session; resolved: Session; getStartCounts(): number[] }> = {};
  beforeAll(async () => {
    async function runAction(action: string): Promise<void> {
      const fixture = await createUncertainSession();
      resultsByAction[action] = { ...fixture, resolved: await resolveSession(fixture.uncertain, action) };
    }
    await Promise.all(ACTIONS.map(runAction));
  });

  test.each(ACTIONS)("%s records a session.resolved event", async (action) => {
    expect(await listEventsByType(berth, resultsByAction[action].uncertain, "session.resolved")).toMatchObject([
      { action, step_id: "setup-1", attempt: 1, resolved_by: "admin" },
    ]);
  });

  test("retry completes the setup in the same sandbox", () => {
    const { uncertain, resolved } = resultsByAction.retry;
    expect(resolved).toMatchObject({ phase: "ready", error: null, sandbox: uncertain.sandbox });
  });

  test("retry reruns only the uncertain step", () => {
    expect(resultsByAction.retry.getStartCounts()).toEqual([1, 2, 1]);
  });

  test("retry restores the network", async () => {
    expect(await hasNetwork(getContainerId(resultsByAction.retry.resolved))).toBe(true);
  });

  test("skip marks the uncertain step as skipped", () => {
    expect(findStep(resultsByAction.skip.resolved, "setup-1")?.state).toBe("skipped");
  });

  test("skip completes the setup without rerunning a step", () => {
    const { resolved, getStartCounts } = resultsByAction.skip;
    expect(resolved.phase).toBe("ready");
    expect(getStartCounts()).toEqual([1, 1, 1]);
  });

  test("recreate runs every step from the start", () => {
    const { resolved, getStartCounts } = resultsByAction.recreate;
    expect(resolved.phase).toBe("ready");
    expect(getStartCounts()).toEqual([2, 2, 1]);
  });

  test("recreate replaces the container", async () => {
    const { uncertain, resolved } = resultsByAction.recreate;
    await waitUntil("the session has one container", async () => (await berth.listContainers(resolved)).length === 1);
    expect(await berth.listContainers(resolved)).toEqual([getContainerId(resolved)]);
    expect(getContainerId(resolved)).not.toBe(getContainerId(uncertain));
  });

  test("fail keeps the session's error", () => {
    const { uncertain, resolved } = resultsByAction.fail;
    expect(resolved).toMatchObject({ phase: "failed", error: uncertain.error });
  });

  test("fail keeps the sandbox available for debugging", async () => {
    expect(await berth.runShell(resultsByAction.fail.resolved, "echo ok")).toBe("ok");
  });

  test("fail runs no further step", () => {
    expect(resultsByAction.fail.getStartCounts()).toEqual([1, 1, 0]);
  });
});

describe("retrying a failed step after its cause is fixed", () => {
  let earlierStep: CommandGate;
  let laterStep: CommandGate;
  let session: Session;
  beforeAll(async () => {
    [earlierStep, laterStep] = [new CommandGate(berth), new CommandGate(berth)];
    const failed = await berth.createSessionAndWait(
      buildBusyboxRequest(berth, [earlierStep.recordStartCommand, "cat /tmp/fixed", laterStep.recordStartCommand]),
    );
    expect([failed.phase, laterStep.startCount]).toEqual(["failed", 0]);
    await berth.runShell(failed, "echo fixed >/tmp/fixed");
    session = await resolveWithApi(failed, "retry");
  });

  test("resumes the setup at that step", () => {
    expect([session.phase, earlierStep.startCount, laterStep.startCount]).toEqual(["ready", 1, 1]);
  });

  test("keeps both attempts in the step's log", async () => {
    expect(await berth.getStepLog(session, "setup-1")).toMatch(/No such file.*\[berth: attempt 2\]\nfixed\n$/s);
  });
});

describe("resolve requests that name a step attempt", () => {
  const firstAttempt = { step_id: "setup-0", attempt: 1 };
  let gate: CommandGate;
  let session: Session;
  let concurrentResponses: ApiResponse[];
  beforeAll(async () => {
    gate = new CommandGate(berth);
    session = await berth.createSessionAndWait(buildBusyboxRequest(berth, [`${gate.recordStartCommand}; exit 7`]));
    concurrentResponses = await Promise.all(
      Array.from({ length: 4 }, () => requestResolve(berth, session, "retry", firstAttempt)),
    );
  });
  // Only the accepted retry may have run the step again.
  afterEach(() => expect(gate.startCount).toBe(2));

  test("accepts one of four concurrent retries", () => {
    expect(concurrentResponses.map(({ status }) => status).sort()).toEqual([200, 409, 409, 409]);
  });

  test("rejects an earlier attempt", async () => {
    const response = await requestResolve(berth, session, "retry", firstAttempt);
    expect(response).toMatchObject(buildConflictResponse("stale_attempt"));
  });

  test("rejects a different step", async () => {
    const response = await requestResolve(berth, session, "skip", { step_id: "network" });
    expect(response).toMatchObject(buildConflictResponse("stale_attempt"));
  });

  test("names the current attempt in the CLI's error", async () => {
    expect(await berth.runCli(["resolve", session.id, "retry", "--attempt", "1"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("attempt 2 of setup-0"),
    });
  });
});

describe.each(["kill", "rm -f"])("after docker %s", (dockerCommand) => {
  let gate: CommandGate;
  let session: Session;
  beforeAll(async () => {
    ({ gate, session } = await createSessionInMidStep(berth));
    await runDocker([...dockerCommand.split(" "), getContainerId(session)]);
    await berth.waitForPhase(session, "uncertain");
  });

  test.each(["retry", "skip"])("rejects %s", async (action) => {
    expect(await requestResolve(berth, session, action)).toMatchObject(buildConflictResponse("cannot_resolve"));
  });

  test("accepts recreate", async () => {
    gate.open();
    expect((await resolveWithApi(session, "recreate")).phase).toBe("ready");
  });
});

describe("a step with retries", () => {
  let flakyStep: CommandGate;
  let failingStep: CommandGate;
  let session: Session;
  beforeAll(async () => {
    [flakyStep, failingStep] = [new CommandGate(berth), new CommandGate(berth)];
    session = await berth.createSessionAndWait(
      buildBusyboxRequest(berth, [
        { command: `${flakyStep.recordStartCommand}; [ -e /tmp/tried ] || { touch /tmp/tried; exit 1; }`, retries: 5 },
        { command: `${failingStep.recordStartCommand}; exit 7`, retries: 2 },
      ]),
    );
  });

  test("is not retried after it succeeds", () => {
    expect(flakyStep.startCount).toBe(2);
  });

  test("fails the session after its last retry", () => {
    expect(session.error).toMatchObject({ code: "command_failed", step_id: "setup-1", exit_code: 7 });
    expect(failingStep.startCount).toBe(3);
  });
});

test.concurrent("rejects a resolve request for an initializing or ready session", async () => {
  const { gate, session } = await createSessionInMidStep(berth);
  expect(await requestResolve(berth, session, "skip")).toMatchObject(buildConflictResponse("nothing_to_resolve"));
  gate.open();
  await berth.waitForPhase(session, "ready");
  expect(await requestResolve(berth, session, "recreate")).toMatchObject(buildConflictResponse("nothing_to_resolve"));
});

test.concurrent("reruns only the services when a ready session is retried in its restarted sandbox", async () => {
  const [step, service] = [new CommandGate(berth), new CommandGate(berth)];
  const session = await berth.createReadySession(
    buildBusyboxRequest(berth, [step.recordStartCommand, { command: service.command, background: true }]),
  );
  await service.waitForStarts();
  await restartSandbox(session);
  expect((await resolveWithApi(session, "retry")).phase).toBe("ready");
  await service.waitForStarts(2);
  expect([step.startCount, service.startCount]).toEqual([1, 2]);
});
