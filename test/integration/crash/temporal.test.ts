import { TEMPORAL_TUNING_ARGS } from "../../../cli/dev/temporal-server.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { TemporalServer } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";
import { fetchWorkflowHistories } from "../../support/workflow-histories.ts";
import {
  buildBusyboxRequest,
  CommandGate,
  createSessionInMidStep,
  listEventsByType,
  waitForContainerRemoval,
} from "./helpers.ts";

/** By default, Temporal suggests continue-as-new at 4,096 history events, and terminates a workflow at 51,200. */
const CONTINUE_AS_NEW_EVENT_COUNT = 60;

let temporal: TemporalServer;
let berth: Installation;
beforeAll(async () => {
  temporal = await TemporalServer.create([
    ...TEMPORAL_TUNING_ARGS,
    "--dynamic-config-value",
    `limit.historyCount.suggestContinueAsNew=${CONTINUE_AS_NEW_EVENT_COUNT}`,
  ]);
  berth = await Installation.start({ TEMPORAL_ADDRESS: temporal.address });
});
afterAll(async () => {
  await berth.destroy();
  await temporal.destroy();
});

describe("a session whose workflow receives many signals", () => {
  let service: CommandGate;
  let session: Session;
  let initialEvents: object[];
  beforeAll(async () => {
    service = new CommandGate(berth);
    const request = buildBusyboxRequest(berth, [{ command: service.command, background: true }]);
    session = await berth.createReadySession(request);
    initialEvents = await berth.listEvents(session);
    // `wake_at` is set while a session has an outbox entry.
    const isOutboxEmpty = () => berth.query("select 1 from sessions where wake_at is not null").length === 0;
    // Each new drain deadline signals the workflow, which adds events to its history.
    for (let index = 0; index < 25; index++) {
      await berth.call("POST", `hosts/${session.sandbox?.host}/drain`, { deadline_seconds: 3600 + index });
      await waitUntil("the workflow is signaled", isOutboxEmpty);
    }
    await berth.call("POST", `hosts/${session.sandbox?.host}/uncordon`);
  });

  test("continues as new to bound its history", async () => {
    const histories = await fetchWorkflowHistories(session.id, temporal.address);
    expect(histories.length).toBeGreaterThan(1);
    for (const { events } of histories) expect(events.length).toBeLessThan(2 * CONTINUE_AS_NEW_EVENT_COUNT);
  });

  test("records no additional session event", async () => {
    expect(await berth.listEvents(session)).toEqual(initialEvents);
  });

  test("does not restart its service", () => {
    expect(service.startCount).toBe(1);
  });

  test("removes its container when it is deleted", async () => {
    await berth.call("DELETE", `sessions/${session.id}`);
    await waitForContainerRemoval(berth, session);
  });
});

describe("a Temporal outage", () => {
  let existing: { gate: CommandGate; session: Session };
  let created: { gate: CommandGate; session: Session };
  beforeAll(async () => {
    existing = await createSessionInMidStep(berth);
    await temporal.stop("SIGKILL");
    existing.gate.open();
    const gate = new CommandGate(berth);
    const session = await berth.createSession(buildBusyboxRequest(berth, [gate.recordStartCommand]));
    created = { gate, session: await berth.getSession(session, 1) };
    await temporal.start();
  });

  test("queues a session that is created during it", () => {
    expect(created.session.phase).toBe("queued");
  });

  test.each([
    ["was running when it began", () => existing],
    ["belongs to a session created during it", () => created],
  ])("does not fail or repeat a step that %s", async (_, getFixture) => {
    const { gate, session } = getFixture();
    await berth.waitForPhase(session, "ready");
    expect(await listEventsByType(berth, session, "session.error")).toEqual([]);
    expect(gate.startCount).toBe(1);
  });
});
