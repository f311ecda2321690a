/** How a caller observes setup steps: through their logs, and in Temporal's workflow history. */
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { openStream } from "../../support/streams.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

const createSessionWithHostMount = (steps) =>
  berth.createSession(buildSessionRequest(steps, {}, { resources: [berth.hostMount] }));

describe("a step's log", () => {
  test.concurrent("is truncated to its tail, with a notice, at 200 MB", async () => {
    const command = "head -c 200000000 /dev/zero | tr '\\0' x; echo; echo the end";
    const log = await berth.getStepLog(await berth.createReadySession(buildSessionRequest([command])), "setup-0");
    expect(log.length).toBeLessThan(20_000_000);
    expect(log.slice(-12)).toBe("xxx\nthe end\n");
    expect(/\[berth: .* dropped\]/.test(log)).toBe(true);
  });

  test.concurrent("is complete at 3 MB", async () => {
    const session = await berth.createReadySession(buildSessionRequest(["seq 500000"]));
    const expectedLog = Array.from({ length: 500_000 }, (_, index) => `${index + 1}\n`).join("");
    // A boolean comparison keeps 3 MB of text out of a failure message.
    expect((await berth.getStepLog(session, "setup-0")) === expectedLog).toBe(true);
  });

  test.concurrent("can be followed from before the step starts until it ends", async () => {
    const gate = createGate(berth, "follow");
    const session = await createSessionWithHostMount([`printf one; ${gate.waitCommand}; echo ' two' >&2`]);
    const stream = await openStream(berth, `sessions/${session.id}/steps/setup-0/logs?follow=true`);
    await waitUntil("the first output is received", () => stream.text === "one");
    gate.open();
    expect(await stream.completeText).toBe("one two\n");
  });

  test.concurrent("can be read by step name after the sandbox is removed", async () => {
    const step = { name: "a/b c", command: "printf one; echo ' two' >&2" };
    const session = await berth.createReadySession(buildSessionRequest([step]));
    await berth.call("DELETE", `sessions/${session.id}`);
    await waitUntil("the container is removed", async () => (await berth.listContainers(session)).length === 0);
    expect(await berth.getStepLog(session, encodeURIComponent(step.name))).toBe("one two\n");
  });

  test.concurrent("masks env values of 8 or more characters, even if they span writes", async () => {
    const env = { TOKEN: "made-up-tökén", SHORT: "1234567", KEY: "first-line\nsecond-line" };
    const command = `echo "$TOKEN $SHORT $OWN"; printf made-up; sleep 1; echo -tökén; echo "$KEY" | sed 's/^/> /'; printf made; false`;
    const session = await berth.createSessionAndWait(
      buildSessionRequest([{ command, env: { OWN: "12345678" } }], { env }),
    );
    const expectedLog = "*** 1234567 ***\n***\n> ***\n> ***\nmade";
    expect(await berth.getStepLog(session, "setup-0")).toBe(expectedLog);
    expect(session.error?.output).toBe(expectedLog);
  });
});

describe("the workflow history", () => {
  const decodePayload = ({ data }) => JSON.parse(Buffer.from(data, "base64").toString());

  /** Returns the label in Temporal's UI: the summary of a regular activity, or the type of a local one. */
  const getEventLabel = ({ userMetadata, markerRecordedEventAttributes: marker }) =>
    marker
      ? decodePayload(marker.details.data.payloads[0]).activity_type.replace("✓ ", "")
      : decodePayload(userMetadata.summary);

  async function listEventLabels({ id }, eventTypes) {
    const { events } = JSON.parse(await runTemporalCli(["workflow", "show", "--workflow-id", id, "-o", "json"]));
    return events
      .filter(
        ({ eventType, userMetadata }) => eventTypes.includes(eventType.replace("EVENT_TYPE_", "")) && userMetadata,
      )
      .map(getEventLabel);
  }

  /** Creates a session, and waits until its blocked step "slow" is the last scheduled activity. */
  async function createSessionWithPendingStep(gate) {
    const steps = [{ name: "load the données", command: "true" }, { name: "slow", command: gate.waitCommand }, "true"];
    const session = await createSessionWithHostMount(steps);
    const isPending = async () => (await listEventLabels(session, ["ACTIVITY_TASK_SCHEDULED"])).at(-1) === "slow";
    await waitUntil("the slow step is the last scheduled activity", isPending);
    return session;
  }

  test("has one entry with the name of each step, including one that ran as a regular activity", async () => {
    const gate = createGate(berth, "slow");
    const session = await createSessionWithPendingStep(gate);
    gate.open();
    const stepNames = session.steps.map(({ name }) => name).sort();
    await waitUntil("every step has one entry", async () => {
      expect((await listEventLabels(session, ["ACTIVITY_TASK_SCHEDULED", "MARKER_RECORDED"])).sort()).toEqual(
        stepNames,
      );
      return true;
    });
  });
});
