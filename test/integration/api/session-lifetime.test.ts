import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { buildSessionRequest, findStep } from "../../support/session-requests.ts";
import { sleep, waitUntil } from "../../support/wait.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

/** Waits until the session is terminated and its container is removed, and returns the session. */
async function waitForTermination(session) {
  const terminatedSession = await berth.waitForPhase(session, "terminated");
  await waitUntil("the container is removed", async () => (await berth.listContainers(session)).length === 0);
  return terminatedSession;
}

const requestExtension = ({ id }, ttl_seconds) => berth.request("POST", `sessions/${id}/extend`, { ttl_seconds });
const requestExec = ({ id }) => berth.request("POST", `sessions/${id}/exec`, { command: "true" });

// The tests that wait for a timer are in one block, because Jest runs separate blocks sequentially.
describe("a session", () => {
  test.concurrent("starts its idle timeout only after setup and running commands have ended", async () => {
    const session = await berth.createReadySession(buildSessionRequest(["sleep 5"], {}, { idle_timeout_seconds: 4 }));
    expect(await berth.runShell(session, "sleep 5; echo finished")).toBe("finished");
    expect((await waitForTermination(session)).termination_reason).toBe("idle");
  });

  test.concurrent("outlives its original TTL after an extension", async () => {
    const session = await berth.createSession({ config: {}, ttl_seconds: 6 });
    const { expires_at } = (await requestExtension(session, 600)).body;
    await sleep(Date.parse(session.expires_at) + 1000 - Date.now());
    expect(await berth.getSession(session, 100)).toMatchObject({ phase: "ready", expires_at });
  });

  test.concurrent("never ends before the expires_at of an extension that races its TTL", async () => {
    async function extendBeforeExpiry(marginMs) {
      const session = await berth.createSession({ config: {}, ttl_seconds: 3 });
      await sleep(Date.parse(session.expires_at) - marginMs - Date.now());
      const { status, body } = await requestExtension(session, 3);
      const isExtended = status === 200;
      if (!isExtended) expect([status, body.error.details.error_code]).toEqual([409, "session_ended"]);
      const { ended_at } = await waitForTermination(session);
      expect(Date.parse(ended_at)).toBeGreaterThanOrEqual(Date.parse((isExtended ? body : session).expires_at));
    }
    await Promise.all([100, 10, 0].map(extendBeforeExpiry));
  });

  test.concurrent("expires at its TTL while a step is running", async () => {
    const session = await berth.createSession(buildSessionRequest(["sleep 600"], {}, { ttl_seconds: 4 }));
    const { termination_reason, ended_at } = await waitForTermination(session);
    expect(termination_reason).toBe("expired");
    expect(Date.parse(ended_at)).toBeGreaterThanOrEqual(Date.parse(session.expires_at));
  });

  test.concurrent("is not shortened by an extension", async () => {
    const session = await berth.createSession({ config: {}, ttl_seconds: 600 });
    expect((await requestExtension(session, 1)).body.expires_at).toBe(session.expires_at);
  });

  test.concurrent("has a default TTL of 24 hours", async () => {
    const { expires_at, created_at } = await berth.createSession({ config: {} });
    expect(Date.parse(expires_at) - Date.parse(created_at)).toBe(86_400_000);
  });

  test.concurrent("expires one hour after its setup fails", async () => {
    const { expires_at, updated_at } = await berth.createSessionAndWait(buildSessionRequest(["false"]));
    expect((Date.parse(expires_at) - Date.parse(updated_at)) / 3_600_000).toBeCloseTo(1);
  });

  test.concurrent("has its setup cancelled when it is deleted", async () => {
    const steps = ["echo first >> /host/cancel; sleep 600", "echo second >> /host/cancel"];
    const session = await berth.createSession(buildSessionRequest(steps, {}, { resources: [berth.hostMount] }));
    await waitUntil("the first step is running", () => berth.readHostLines("cancel").length > 0);
    await berth.call("DELETE", `sessions/${session.id}`);
    expect(findStep(await waitForTermination(session), "setup-1")?.attempt).toBe(0);
    expect(berth.readHostLines("cancel")).toEqual(["first"]);
  });

  const buildGatedRequest = (gate, extraFields = {}) =>
    buildSessionRequest([gate.waitCommand], {}, { resources: [berth.hostMount], ...extraFields });

  test.concurrent("is returned during its setup when the wait parameter times out", async () => {
    const request = buildGatedRequest(createGate(berth, "timeout"), { title: "blocked", agent: "label" });
    const session = await berth.call("POST", "sessions?wait=1", request);
    expect(session).toMatchObject({ status: "running", title: "blocked", agent: { id: "label" }, ready_at: null });
    expect(await summarizeResponse(requestExec(session))).toMatch(/^409 session_not_ready/);
  });

  test.concurrent("is returned to a waiting request as soon as it is ready", async () => {
    const gate = createGate(berth, "wait");
    const pendingSession = berth.getSession(await berth.createSession(buildGatedRequest(gate)), 3600);
    gate.open();
    const session = await pendingSession;
    expect(session).toMatchObject({ phase: "ready", status: "idle", error: null });
    expect(await berth.listContainers(session)).toEqual([session.sandbox?.id]);
  });
});

describe("a deleted session", () => {
  let session: Session;
  let deleteResponse: object;
  let terminatedSession: Session;

  beforeAll(async () => {
    session = await berth.createReadySession({ config: {} });
    deleteResponse = await berth.call("DELETE", `sessions/${session.id}`);
    terminatedSession = await waitForTermination(session);
  });

  test("keeps its record after its container is removed", () => {
    expect(terminatedSession).toMatchObject({ termination_reason: "deleted", steps: session.steps });
  });

  test("can be deleted again with the same response", async () => {
    expect(deleteResponse).toEqual({ id: session.id, type: "session_deleted" });
    expect(await berth.call("DELETE", `sessions/${session.id}`)).toEqual(deleteResponse);
  });

  test("rejects commands", async () => {
    expect(await summarizeResponse(requestExec(session))).toMatch(/^409 session_ended/);
  });

  test("cannot be extended", async () => {
    expect(await summarizeResponse(requestExtension(session, 60))).toMatch(/^409 session_ended/);
  });
});
