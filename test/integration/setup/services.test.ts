/** Steps with `background: true`. */
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { buildSessionRequest, findStep } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

/** Builds a background step with the name `web`. */
const buildService = (command: string, ready_check: object, extraFields: object = {}) => ({
  name: "web",
  command,
  background: true,
  ready_check,
  ...extraFields,
});

/** Builds a service that appends its PID to the file `pids` at each start. */
const buildPidRecordingService = (extraFields: object = {}) =>
  buildService("echo $$ >> pids; exec sleep 600", { command: "test -s pids" }, extraFields);

test.concurrent("fails with the service's output if it exits before it is ready", async () => {
  const service = buildService("echo port in use; exit 5", { command: "false" });
  const { error } = await berth.createSessionAndWait(buildSessionRequest([service]));
  expect(error).toMatchObject({ code: "service_exited", step_name: "web", exit_code: 5, output: "port in use\n" });
});

test.concurrent.each([
  ["keeps failing", "false"],
  ["never exits", "sleep 600"],
])("stops setup with service_not_ready if the ready check %s", async (_, command) => {
  const service = buildService("echo starting; sleep 600", { command, timeout_seconds: 2 });
  const session = await berth.createSessionAndWait(buildSessionRequest([service, "true"]));
  expect(session.error).toMatchObject({
    code: "service_not_ready",
    step_name: "web",
    output: expect.stringContaining("starting"),
  });
  expect(findStep(session, "setup-1")?.state).toBe("pending");
});

test.concurrent("includes a failed ready check's output in the error message", async () => {
  const service = buildService("sleep 600", { command: "no-such-probe", timeout_seconds: 1 });
  const { error } = await berth.createSessionAndWait(buildSessionRequest([service]));
  expect(error?.message).toContain("no-such-probe: command not found");
});

test.concurrent("fails a ready session when its service exits", async () => {
  const session = await berth.createReadySession(buildSessionRequest([buildPidRecordingService()]));
  await berth.runShell(session, "kill $(cat pids)");
  expect((await berth.waitForPhase(session, "failed")).error).toMatchObject({
    code: "service_exited",
    step_name: "web",
    exit_code: 143,
  });
});

test.concurrent("restarts a service with restart: true without failing the session", async () => {
  const session = await berth.createReadySession(buildSessionRequest([buildPidRecordingService({ restart: true })]));
  await berth.runShell(session, "kill $(cat pids)");
  await waitUntil("the service has restarted", async () => (await berth.runShell(session, "wc -l < pids")) === "2");
  expect((await berth.getSession(session)).phase).toBe("ready");
  expect(await berth.getStepLog(session, "web")).toContain("starting it again");
});

test.concurrent("never marks a session ready if its service exits during a later step", async () => {
  const session = await berth.createSessionAndWait(
    buildSessionRequest([buildPidRecordingService(), "kill $(cat pids); sleep 1"]),
  );
  expect(session).toMatchObject({
    phase: "failed",
    ready_at: null,
    error: { code: "service_exited", step_name: "web" },
  });
});

describe("with a service that is slow to start", () => {
  let session: Session;
  beforeAll(async () => {
    const service = buildService("sleep 1; python3 -um http.server 8000", { command: "curl -fsS localhost:8000" });
    session = await berth.createReadySession(
      buildSessionRequest([service, "curl -fsS localhost:8000/?from-step"], { networking: { type: "none" } }),
    );
  });

  test("runs the next step after the ready check passes", async () => {
    expect(await berth.getStepLog(session, "setup-1")).toContain("Directory listing for /?from-step");
  });

  test("keeps appending to the service's log after setup", async () => {
    await berth.runShell(session, "curl -fsS localhost:8000/?from-exec");
    await waitUntil("the log contains the request", async () =>
      (await berth.getStepLog(session, "web")).includes("from-exec"),
    );
    expect(await berth.getStepLog(session, "web")).toMatch(/Serving HTTP.*from-step.*from-exec/s);
  });
});
