import { withNewApiKey } from "../../support/api-keys.ts";
import { Installation } from "../../support/installation.ts";
import { openStream, TRUNCATED_RESPONSE_ERROR } from "../../support/streams.ts";

let berth: Installation;

// No worker is started, so sessions stay queued.
beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
});
afterAll(() => berth.destroy());

const getStatusWithKey = async (key) =>
  (await berth.request("GET", "sessions", undefined, { "x-api-key": key })).status;
const requestKey = (caller, keyFields) => caller.request("POST", "keys", keyFields);

describe("berth keys", () => {
  let keyId: string;
  let key: string;

  beforeAll(async () => {
    const flags = ["--tenant", "acme", "--role", "admin", "--max-sessions", "3"];
    const { stdout, stderr } = await berth.runCli(["keys", "create", "ann", ...flags]);
    key = stdout.trim();
    [keyId] = /key_\w+/.exec(stderr);
  });

  test("creates a valid key", async () => {
    expect(await getStatusWithKey(key)).toBe(200);
  });

  test("lists a key with only its last 4 characters", async () => {
    const { stdout } = await berth.runCli(["keys"]);
    expect(stdout).toMatch(new RegExp(`${keyId} +acme +ann +admin +3 +…${key.slice(-4)}`));
    expect(stdout).not.toContain(key.slice(6, -4));
  });

  test("does not store a key in plaintext", () => {
    const rowsJson = JSON.stringify(berth.query("select * from keys where id = ?", keyId));
    expect(rowsJson).toContain(keyId);
    expect(rowsJson).not.toContain(key.slice(6, -4));
  });

  test("revokes a key", async () => {
    const user = await withNewApiKey(berth, { owner: "revoked" });
    expect((await berth.runCli(["keys", "revoke", user.keyId])).code).toBe(0);
    expect(await getStatusWithKey(user.apiKey)).toBe(401);
    const keys = JSON.parse((await berth.runCli(["keys", "ls", "--json"])).stdout);
    expect(keys).toContainEqual(expect.objectContaining({ id: user.keyId, revoked_at: expect.any(String) }));
  });
});

describe("creating a key", () => {
  let admin: Installation;

  beforeAll(async () => {
    admin = await withNewApiKey(berth, { tenant: "acme", owner: "ann", role: "admin" });
  });

  test("defaults to the role user in the caller's tenant", async () => {
    const { keyId } = await withNewApiKey(admin, { owner: "bo" });
    expect(await berth.call("GET", `keys/${keyId}`)).toMatchObject({ tenant: "acme", role: "user", created_by: "ann" });
  });

  test("is forbidden for a user", async () => {
    const user = await withNewApiKey(admin, { owner: "bo" });
    expect((await requestKey(user, { owner: "bo" })).status).toBe(403);
  });

  test("is forbidden for an admin of another tenant", async () => {
    expect((await requestKey(admin, { owner: "ann", tenant: "default", role: "admin" })).status).toBe(403);
  });

  test("is forbidden for a key with max_sessions", async () => {
    const limitedAdmin = await withNewApiKey(berth, { tenant: "small", owner: "flo", role: "admin", max_sessions: 1 });
    expect((await requestKey(limitedAdmin, { owner: "flo" })).status).toBe(403);
  });
});

describe("revoking a key", () => {
  test("keeps its sessions accessible to the owner's other keys", async () => {
    const revokedClient = await withNewApiKey(berth, { owner: "cy" });
    const otherClient = await withNewApiKey(berth, { owner: "cy" });
    const session = await revokedClient.createSession({ config: {} });
    await berth.call("DELETE", `keys/${revokedClient.keyId}`);
    expect((await otherClient.getSession(session)).phase).toBe("queued");
  });

  test("aborts its open event stream", async () => {
    const user = await withNewApiKey(berth, { owner: "di" });
    const session = await user.createSession({ config: {} });
    const stream = await openStream(user, `sessions/${session.id}/events/stream`);
    expect(stream.contentType).toContain("text/event-stream");
    // The request wins this race only if the stream is still open.
    expect(await Promise.race([stream.completeText, user.getSession(session)])).toMatchObject({ phase: "queued" });
    await berth.call("DELETE", `keys/${user.keyId}`);
    await expect(stream.completeText).rejects.toMatchObject(TRUNCATED_RESPONSE_ERROR);
  }, 20_000);
});

describe("max_sessions", () => {
  const requestSession = (caller) => caller.request("POST", "sessions", { config: {} });

  test("is enforced for 10 concurrent requests", async () => {
    const user = await withNewApiKey(berth, { owner: "ed", max_sessions: 2 });
    const responses = await Promise.all(Array.from({ length: 10 }, () => requestSession(user)));
    const outcomes = responses.map(({ body }) => body.error?.details.error_code ?? "created");
    expect(outcomes.sort()).toEqual(["created", "created", ...Array(8).fill("session_limit")]);
  });

  test("does not count ended sessions", async () => {
    const user = await withNewApiKey(berth, { owner: "gus", max_sessions: 2 });
    await user.createSession({ config: {} });
    await user.call("DELETE", `sessions/${(await user.createSession({ config: {} })).id}`);
    expect([(await requestSession(user)).status, (await requestSession(user)).status]).toEqual([200, 429]);
  });
});
