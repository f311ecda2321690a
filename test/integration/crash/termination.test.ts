import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { findStep } from "../../support/session-requests.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { sleep, waitUntil } from "../../support/wait.ts";
import { buildBusyboxRequest, buildConflictResponse, CommandGate, waitForContainerRemoval } from "./helpers.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

async function waitForWorkflowCompletion({ id }: Session): Promise<void> {
  const isCompleted = async () =>
    (await runTemporalCli(["workflow", "describe", "-w", id, "-o", "json"])).includes("STATUS_COMPLETED");
  await waitUntil(`workflow ${id} has completed`, isCompleted);
}

describe("deleting a session during a step", () => {
  const countHeartbeats = () => berth.readHostLines("heartbeats").length;
  let laterStep: CommandGate;
  let heartbeatCountAtRemoval: number;
  beforeAll(async () => {
    laterStep = new CommandGate(berth);
    const daemon = `setsid sh -c 'trap "" TERM HUP INT; while :; do echo 1 >>/host/heartbeats; sleep 0.05; done' &`;
    const session = await berth.createSession(
      buildBusyboxRequest(berth, [`(${daemon}); sleep 600`, laterStep.recordStartCommand]),
    );
    await waitUntil("the daemon has written a heartbeat", () => countHeartbeats() > 0);
    await berth.call("DELETE", `sessions/${session.id}`);
    await waitForContainerRemoval(berth, session);
    heartbeatCountAtRemoval = countHeartbeats();
    await waitForWorkflowCompletion(session);
    // A daemon that survived would write ten heartbeats in this time.
    await sleep(500);
  });

  test("kills a process that ignores signals and has left the step's process group", () => {
    expect(countHeartbeats()).toBe(heartbeatCountAtRemoval);
  });

  test("does not start the next step", () => {
    expect(laterStep.startCount).toBe(0);
  });
});

test.concurrent.each([
  ["before the first step", undefined],
  ["at the image step", "image"],
  ["at the container step", "container"],
  ["at a resource step", "resource-0"],
  ["at a command step", "setup-0"],
  ["at the network step", "network"],
])("permanently terminates a session that is deleted %s", async (_, stepId) => {
  const session = await berth.createSession(buildBusyboxRequest(berth, ["true"]));
  if (stepId)
    await waitUntil(`${stepId} has started`, async () => findStep(await berth.getSession(session), stepId)?.attempt);
  await berth.call("DELETE", `sessions/${session.id}`);
  const terminated = await berth.getSession(session);
  expect(terminated).toMatchObject({ phase: "terminated", termination_reason: "deleted" });
  expect(terminated.steps.map(({ state }) => state)).not.toContain("running");

  // A session that is deleted before its first step may never have had a workflow.
  if (stepId) await waitForWorkflowCompletion(session);
  await waitForContainerRemoval(berth, session);
  expect(await berth.getSession(session)).toEqual(terminated);
});

test.concurrent("removes the sandbox when the TTL expires during setup", async () => {
  const session = await berth.createSession({ ...buildBusyboxRequest(berth, ["sleep 600"]), ttl_seconds: 3 });
  expect((await berth.waitForPhase(session, "terminated")).termination_reason).toBe("expired");
  await waitForContainerRemoval(berth, session);
});

// The request races with the expiry, so it may be accepted or rejected. The session must match the response.
test.concurrent.each([-500, -10, 0, 10])(
  "expires a session at the time that the response implies, when it is extended %d ms after its deadline",
  async (offsetMs) => {
    const session = await berth.createSession({ ...buildBusyboxRequest(berth, []), ttl_seconds: 3 });
    await sleep(Math.max(0, Date.parse(session.expires_at) + offsetMs - Date.now()));
    const response = await berth.request("POST", `sessions/${session.id}/extend`, { ttl_seconds: 3 });
    const isExtended = response.status === 200;
    if (isExtended) expect(Date.parse(response.body.expires_at)).toBeGreaterThan(Date.parse(session.expires_at));
    else expect(response).toMatchObject(buildConflictResponse("session_ended"));

    const terminated = await berth.waitForPhase(session, "terminated");
    const { expires_at } = isExtended ? response.body : session;
    expect(terminated.termination_reason).toBe("expired");
    expect(Date.parse(terminated.ended_at ?? "")).toBeGreaterThanOrEqual(Date.parse(expires_at));
    await waitForContainerRemoval(berth, session);
  },
);
