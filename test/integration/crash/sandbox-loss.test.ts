import { RUN_JOURNAL_DIR } from "../../../core/exec/paths.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { findStep } from "../../support/session-requests.ts";
import {
  buildBusyboxRequest,
  buildConflictResponse,
  CommandGate,
  createSessionInMidStep,
  DETECTION_TIMEOUT_MS,
  getContainerId,
  hasNetwork,
  requestResolve,
  waitForSandboxLoss,
} from "./helpers.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

const deleteRunJournal = (session: Session) =>
  runDocker(["exec", getContainerId(session), "sh", "-c", `rm -rf ${RUN_JOURNAL_DIR}/*`]);

// A container stops before it is restarted or removed. The session's error has the first state that Berth observes, and
// the sandbox's row has the final one.
describe.each([
  ["stopped", ["stop"], "sandbox_stopped"],
  ["restarted", ["restart"], "sandbox_restarted"],
  ["removed", ["rm", "-f"], "sandbox_vanished"],
])("a sandbox that is %s", (_, dockerArgs, lossCode) => {
  const expectedCode = expect.stringMatching(new RegExp(`^(sandbox_stopped|${lossCode})$`));

  /** Runs the Docker command on the session's container, and returns the session once it is uncertain. */
  async function injectSandboxLoss(session: Session): Promise<Session> {
    await runDocker([...dockerArgs, getContainerId(session)]);
    const uncertain = await berth.waitForPhase(session, "uncertain", DETECTION_TIMEOUT_MS);
    await waitForSandboxLoss(berth, session, lossCode);
    return uncertain;
  }

  describe("during a step with retries", () => {
    let gate: CommandGate;
    let session: Session;
    beforeAll(async () => {
      ({ gate, session } = await createSessionInMidStep(berth, { retries: 3 }));
      session = await injectSandboxLoss(session);
    });

    test("makes the session uncertain within 5 s", () => {
      expect(session.error).toMatchObject({ code: expectedCode, step_id: "setup-0", exit_code: null });
    });

    test("does not retry the step", () => {
      expect(findStep(session, "setup-0")).toMatchObject({ state: "uncertain", attempt: 1 });
      expect(gate.startCount).toBe(1);
    });
  });

  test("makes a ready session uncertain within 5 s", async () => {
    const request = buildBusyboxRequest(berth, [{ command: "sleep 600", background: true }]);
    const { error } = await injectSandboxLoss(await berth.createReadySession(request));
    expect(error).toMatchObject({ code: expectedCode, step_id: null });
  });
});

describe("a service that exits after its session is ready", () => {
  let session: Session;
  beforeAll(async () => {
    const gate = new CommandGate(berth);
    const request = buildBusyboxRequest(berth, [{ command: `${gate.command}; echo exiting`, background: true }]);
    const ready = await berth.createReadySession(request);
    expect(await hasNetwork(getContainerId(ready))).toBe(true);
    gate.open();
    session = await berth.waitForPhase(ready, "failed", DETECTION_TIMEOUT_MS);
  });

  test("fails the session within 5 s", () => {
    const expectedError = { code: "service_exited", step_id: "setup-0", exit_code: 0, output: "exiting\n" };
    expect(session.error).toMatchObject(expectedError);
  });

  test("blocks the sandbox's network", async () => {
    expect(await hasNetwork(getContainerId(session))).toBe(false);
  });
});

describe("an exec request in a stopped sandbox", () => {
  const secret = "fake-secret-value";
  let response: ApiResponse;
  beforeAll(async () => {
    const session = await berth.createReadySession(buildBusyboxRequest(berth, [], { env: { TOKEN: secret } }));
    await runDocker(["stop", getContainerId(session)]);
    response = await berth.request("POST", `sessions/${session.id}/exec`, { command: `echo ${secret}` });
  });

  test("is rejected with the cause", () => {
    expect(response).toMatchObject(buildConflictResponse("sandbox_not_running"));
    expect(response.body.error.message).toContain("the sandbox stopped");
  });

  test("leaks no confidential value into the response or the logs", () => {
    expect(JSON.stringify(response.body) + berth.worker.output + berth.api.output).not.toContain(secret);
  });
});

describe("deleting the run journal during a step with retries", () => {
  let gate: CommandGate;
  let session: Session;
  beforeAll(async () => {
    ({ gate, session } = await createSessionInMidStep(berth, { retries: 3 }));
    await deleteRunJournal(session);
    gate.open();
    session = await berth.getSession(session, 60);
  });

  test("makes the session uncertain", () => {
    expect(session).toMatchObject({ phase: "uncertain", error: { code: "outcome_unknown" } });
  });

  test("does not retry the step", () => {
    expect(gate.startCount).toBe(1);
  });

  test("blocks the sandbox's network", async () => {
    expect(await hasNetwork(getContainerId(session))).toBe(false);
  });
});

describe("a step that exceeds the memory limit", () => {
  let session: Session;
  beforeAll(async () => {
    const command = "dd if=/dev/zero of=/dev/null bs=256M count=1";
    session = await berth.createSessionAndWait(buildBusyboxRequest(berth, [command], { limits: { memory: "64MiB" } }));
  });

  test("fails with out_of_memory", () => {
    expect(session).toMatchObject({ phase: "failed", error: { code: "out_of_memory", exit_code: 137 } });
  });

  test("leaves the sandbox usable", async () => {
    expect((await requestResolve(berth, session, "skip")).body.phase).toBe("ready");
  });
});

test.concurrent("does not report out_of_memory for a step that is killed for another reason", async () => {
  const { error } = await berth.createSessionAndWait(buildBusyboxRequest(berth, ["kill -9 $$"]));
  expect(error).toMatchObject({ code: "command_failed", exit_code: 137 });
});

test.concurrent("does not rerun the current step when an earlier service exits and is retried", async () => {
  const [service, laterStep] = [new CommandGate(berth), new CommandGate(berth)];
  const command = `[ ! -e /tmp/started ] || exec sleep 600; touch /tmp/started; ${service.command}`;
  const session = await berth.createSession(
    buildBusyboxRequest(berth, [{ command, background: true }, laterStep.command]),
  );
  await laterStep.waitForStarts();
  service.open();
  expect((await berth.waitForPhase(session, "failed")).error?.code).toBe("service_exited");
  await berth.call("POST", `sessions/${session.id}/resolve`, { action: "retry" });
  laterStep.open();
  await berth.waitForPhase(session, "ready");
  expect(laterStep.startCount).toBe(1);
});

test.concurrent("reruns an idempotent step whose outcome is unknown", async () => {
  const { gate, session } = await createSessionInMidStep(berth, { idempotent: true });
  await deleteRunJournal(session);
  gate.open();
  expect(findStep(await berth.getSession(session, 60), "setup-0")).toMatchObject({ state: "succeeded", attempt: 2 });
  expect(gate.startCount).toBe(2);
});

test.concurrent("does not rerun an idempotent step that fails", async () => {
  const gate = new CommandGate(berth);
  const session = await berth.createSessionAndWait(
    buildBusyboxRequest(berth, [{ command: `${gate.recordStartCommand}; exit 7`, idempotent: true }]),
  );
  expect([session.phase, gate.startCount]).toEqual(["failed", 1]);
});
