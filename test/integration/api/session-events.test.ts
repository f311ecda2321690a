import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { openStream, type ResponseStream } from "../../support/streams.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

/** Parses server-sent events, and checks that the `id` and `event` fields of each match its data. */
const parseEvents = (text) =>
  [...text.matchAll(/^id: (.+)\nevent: (.+)\ndata: (.+)\n\n/gm)].map(([, id, type, data]) => {
    const event = JSON.parse(data);
    expect(event).toMatchObject({ id, type });
    return event;
  });

describe("for a session that becomes ready and is deleted", () => {
  let session: Session;
  let streamPath: string;
  let liveStream: ResponseStream;
  let textDuringStep: string;
  let events: ApiResponse["body"][];

  beforeAll(async () => {
    const gate = createGate(berth, "stream");
    session = await berth.createSession(buildSessionRequest([gate.waitCommand], {}, { resources: [berth.hostMount] }));
    streamPath = `sessions/${session.id}/events/stream`;
    liveStream = await openStream(berth, streamPath);
    await waitUntil("the step's event is received", () => liveStream.text.includes('"setup-0"'));
    textDuringStep = liveStream.text;
    gate.open();
    await waitUntil("session.status_idle is received", () => liveStream.text.includes("session.status_idle"));
    await berth.call("DELETE", `sessions/${session.id}`);
    events = await berth.listEvents(session);
  });

  const resumeStream = (lastEventId) => berth.request("GET", streamPath, undefined, { "last-event-id": lastEventId });

  test("each step has a running event and a succeeded event", () => {
    expect(events.filter(({ step }) => step).map(({ step }) => `${step.id} ${step.state}`)).toEqual(
      session.steps.flatMap(({ id }) => [`${id} running`, `${id} succeeded`]),
    );
  });

  test("the last events are idle, terminated and deleted", () => {
    const types = events.slice(-3).map(({ type }) => type);
    expect(types).toEqual(["session.status_idle", "session.status_terminated", "session.deleted"]);
  });

  test("a live stream reports a step before the session is idle", () => {
    expect(textDuringStep).not.toContain("session.status_idle");
  });

  test("a live stream delivers every event and then closes", async () => {
    expect(liveStream.contentType).toContain("text/event-stream");
    expect(parseEvents(await liveStream.completeText)).toEqual(events);
  });

  test("a later stream replays every event", async () => {
    expect(parseEvents(await berth.call("GET", streamPath))).toEqual(events);
  });

  test("a stream resumes after Last-Event-ID", async () => {
    expect(parseEvents((await resumeStream(events[3].id)).body)).toEqual(events.slice(4));
  });

  test("another session's Last-Event-ID is rejected", async () => {
    expect((await resumeStream("sevt_other_1")).status).toBe(400);
  });
});

describe("for a failed session", () => {
  let session: Session;
  let events: ApiResponse["body"][];

  beforeAll(async () => {
    session = await berth.createSessionAndWait(buildSessionRequest(["echo cause; exit 7"]));
    events = await berth.listEvents(session);
  });

  const getEventPage = (query) => berth.call("GET", `sessions/${session.id}/events?${query}`);

  test("the last events are error and terminated", () => {
    expect(events.slice(-2)).toMatchObject([
      { type: "session.error", error: { ...session.error, retry_status: { type: "terminal" } } },
      { type: "session.status_terminated", phase: "failed" },
    ]);
  });

  test("the list is filtered by type", async () => {
    expect(await getEventPage("types[]=session.error")).toEqual({ data: [events.at(-2)], next_page: null });
  });

  test("the list is paginated in descending order", async () => {
    const { next_page } = await getEventPage("order=desc&limit=2");
    expect((await getEventPage(`order=desc&page=${next_page}`)).data).toEqual(events.toReversed().slice(2));
  });

  test("sending an event is rejected", async () => {
    const request = { events: [{ type: "user.message" }] };
    const { status, body } = await berth.request("POST", `sessions/${session.id}/events`, request);
    expect([status, body.error.message]).toEqual([400, expect.stringContaining("runs no model")]);
  });
});
