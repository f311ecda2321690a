/** Transitions between network policies: at the end of setup, on failure, and through `POST networking`. */
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { createGate } from "../../support/gates.ts";
import type { Installation } from "../../support/installation.ts";
import { waitUntil } from "../../support/wait.ts";
import {
  buildLimitedNetworking,
  EgressFixture,
  runCurl,
  UNRESTRICTED_NETWORKING,
  waitForDenialEvent,
} from "./helpers.ts";

/** curl arguments for a request to `a.test` that is redirected to `b.test`. */
const REDIRECT_CURL_ARGS = "-L 'https://a.test/redirect?to=https://b.test/'";
/** Starts an endless download from `b.test` in the background, and exits when the first data has arrived. */
const START_DOWNLOAD_COMMAND =
  "curl -sNk https://b.test/drip >/tmp/download 2>&1 & until [ -s /tmp/download ]; do sleep 0.05; done";

let fixture: EgressFixture;
let berth: Installation;
beforeAll(async () => {
  fixture = await EgressFixture.start();
  berth = fixture.berth;
});
afterAll(() => fixture.destroy());

const changePolicy = ({ id }: Session, policy: object) => berth.request("POST", `sessions/${id}/networking`, policy);

/** Counts the lines that the download from `b.test` receives in the time that `a.test` takes to send 10. */
async function countNewDownloadLines(session: Session): Promise<number> {
  const countCommand = "wc -l </tmp/download";
  const waitCommand = "curl -sNk https://a.test/drip | head -n 10 | wc -l | grep -qx 10";
  const script = `set -e; ${waitCommand}; before=$(${countCommand}); ${waitCommand}; echo $(($(${countCommand}) - before))`;
  return Number(await berth.runShell(session, script));
}

test.concurrent.each([
  ["unrestricted", UNRESTRICTED_NETWORKING],
  ["limited", buildLimitedNetworking("b.test")],
])("revokes access that only %s setup_networking allowed when setup ends", async (_, setup_networking) => {
  const session = await berth.createReadySession({
    config: {
      setup_networking,
      networking: buildLimitedNetworking("a.test"),
      setup_commands: [START_DOWNLOAD_COMMAND],
    },
  });
  expect(await countNewDownloadLines(session)).toBe(0);
  expect(await runCurl(berth, session, "http://b.test")).toBe("");
});

test.concurrent("closes an open connection only when the new policy denies its host", async () => {
  const session = await fixture.createLimitedSession("a.test", "b.test");
  await berth.runShell(session, START_DOWNLOAD_COMMAND);
  await changePolicy(session, buildLimitedNetworking("a.test", "b.test", "c.test"));
  expect(await countNewDownloadLines(session)).toBeGreaterThan(0);
  await changePolicy(session, buildLimitedNetworking("a.test"));
  expect(await countNewDownloadLines(session)).toBe(0);
});

test.concurrent("enforces each type of policy before responding to the change", async () => {
  const session = await berth.createReadySession({ config: { networking: { type: "none" } } });
  const bodies = [];
  for (const policy of [
    UNRESTRICTED_NETWORKING,
    buildLimitedNetworking("a.test"),
    { type: "none" },
    buildLimitedNetworking("b.test"),
    UNRESTRICTED_NETWORKING,
  ]) {
    await changePolicy(session, policy);
    bodies.push(await runCurl(berth, session, "https://a.test https://b.test"));
  }
  expect(bodies).toEqual(["A\nB", "A", "", "B", "A\nB"]);
});

test.concurrent("defers a change that is made during setup until setup ends", async () => {
  const gate = createGate(berth, "changed");
  const command = `echo yes >/host/waiting; ${gate.waitCommand}; curl -sf b.test`;
  const session = await berth.createSession({ config: { setup_commands: [command] }, resources: [berth.hostMount] });
  await waitUntil("the step is waiting at the gate", () => berth.readHostLines("waiting").length);
  await changePolicy(session, buildLimitedNetworking("a.test"));
  gate.open();
  await berth.waitForPhase(session, "ready");
  expect(await runCurl(berth, session, "https://a.test https://b.test")).toBe("A");
});

test.concurrent("lists only the failed step's denials in the session's error", async () => {
  const { address } = fixture.hostB;
  const setup_commands = ["curl -s earlier.test || true", "sleep 1", `curl -s b.test || curl -s ${address}:9`];
  const { error } = await berth.createSessionAndWait({
    config: { setup_networking: buildLimitedNetworking("a.test"), setup_commands },
  });
  expect(error?.denials.map(({ host, port }) => `${host} ${port}`).sort()).toEqual([`${address} 9`, "b.test null"]);
  expect(error?.message).toMatch(/the network policy denied .*b\.test/);
});

test.concurrent("keeps a failed session disconnected after a policy change", async () => {
  const session = await berth.createSessionAndWait({ config: { setup_commands: ["curl -sf a.test && exit 3"] } });
  expect(session.error).toMatchObject({ exit_code: 3, output: "A\n" });
  expect((await changePolicy(session, UNRESTRICTED_NETWORKING)).status).toBe(200);
  expect(await berth.runShell(session, "ls /sys/class/net | grep -c eth || true")).toBe("0");
});

test.concurrent("records fewer than 50 events for 500 identical denials", async () => {
  const session = await fixture.createLimitedSession("a.test");
  await berth.runShell(session, "curl -s 'http://same.test/[1-500]'; getent hosts last.test; true");
  await waitForDenialEvent(berth, session, { host: "last.test", port: null, reason: "not_allowed" });
  const eventCount = (await berth.listEvents(session)).filter(({ host }) => host === "same.test").length;
  expect(eventCount).toBeGreaterThan(0);
  expect(eventCount).toBeLessThan(50);
});

describe("adding a denied redirect target to a ready session's policy", () => {
  const newPolicy = buildLimitedNetworking("a.test", "b.test");
  let session: Session;
  let bodyBeforeChange: string;
  let updatedSession: Session;

  beforeAll(async () => {
    session = await fixture.createLimitedSession("a.test");
    bodyBeforeChange = await runCurl(berth, session, REDIRECT_CURL_ARGS);
    await waitForDenialEvent(berth, session, { host: "b.test", port: null, reason: "not_allowed" });
    updatedSession = (await changePolicy(session, newPolicy)).body;
  });

  test("lets the client follow the redirect", async () => {
    expect(bodyBeforeChange).toBe("");
    expect(await runCurl(berth, session, REDIRECT_CURL_ARGS)).toBe("B");
  });

  test("responds with the new policy", () => {
    expect(updatedSession.networking).toMatchObject(newPolicy);
  });

  test("records a session.networking_changed event with the caller", async () => {
    expect(await berth.listEvents(session)).toContainEqual(
      expect.objectContaining({ type: "session.networking_changed", changed_by: "admin" }),
    );
  });
});

describe("a session whose environment has a limited policy", () => {
  let environment_id: string;
  let session: Session;

  beforeAll(async () => {
    const config = { networking: buildLimitedNetworking("*.a.test", "a.test") };
    environment_id = (await berth.call("POST", "environments", { name: "limited", config })).id;
    session = await berth.createReadySession({ environment_id, config: { networking: { type: "none" } } });
  });

  test.each([
    ["unrestricted networking", UNRESTRICTED_NETWORKING],
    ["another host", buildLimitedNetworking("b.test")],
    ["another port", buildLimitedNetworking("a.test:22")],
    ["a broader wildcard", buildLimitedNetworking("*.test")],
    ["allow_package_managers", { ...buildLimitedNetworking(), allow_package_managers: true }],
  ])("cannot request %s", async (_, networking) => {
    const expectedResponse = { status: 400, body: { error: { message: expect.stringContaining("may only narrow") } } };
    const createResponse = await berth.request("POST", "sessions", { environment_id, config: { networking } });
    expect(createResponse).toMatchObject(expectedResponse);
    expect(await changePolicy(session, networking)).toMatchObject(expectedResponse);
  });

  test("can change to a subset of the environment's policy", async () => {
    expect(await runCurl(berth, session, "http://a.test")).toBe("");
    await changePolicy(session, buildLimitedNetworking("a.test:80", "*.x.a.test"));
    expect(await runCurl(berth, session, "http://a.test")).toBe("A");
  });
});
