/** Listing, updating and archiving sessions. */
import type Anthropic from "@anthropic-ai/sdk";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { listIdsOnAllPages } from "./pagination.ts";
import { collectIds, createAnthropicClient } from "./sdk-helpers.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.start({ BERTH_DEFAULT_IMAGE: LAB.busyboxImage });
});
afterAll(() => berth.destroy());

/** Creates sessions in a new tenant. Returns them, oldest first, with the tenant's SDK client for sessions. */
async function createTenantWithSessions(tenant, sessionCount) {
  const user = await withNewApiKey(berth, { tenant, owner: "ann" });
  const createdSessions = [];
  while (createdSessions.length < sessionCount) createdSessions.push(await user.createSession({ config: {} }));
  return { createdSessions, client: createAnthropicClient(user).sessions };
}

describe("the list filter", () => {
  const sessionsByPhase: Record<string, Session> = {};

  beforeAll(async () => {
    const metadata = { suite: "filters" };
    sessionsByPhase.ready = await berth.createReadySession({ config: {}, metadata: { ...metadata, "a.b": "100%" } });
    sessionsByPhase.failed = await berth.createSessionAndWait(buildSessionRequest(["false"], {}, { metadata }));
  });

  const listMatchingIds = (filter) => listIdsOnAllPages(berth, `sessions?limit=1&metadata[suite]=filters&${filter}`);

  test.each([
    ["phase=failed", ["failed"]],
    ["phase=failed&phase=ready", ["failed", "ready"]],
    ["statuses[]=idle", ["ready"]],
    ["statuses[]=idle&phase=failed", []],
    ["metadata[a.b]=100%25", ["ready"]],
    ["metadata[a.b]=1%25", []],
    ["host=absent", []],
  ])("%s matches the sessions %j", async (filter, expectedPhases) => {
    expect(await listMatchingIds(filter)).toEqual(expectedPhases.map((phase) => sessionsByPhase[phase].id));
  });

  test("host matches the sessions on that host", async () => {
    const { ready, failed } = sessionsByPhase;
    expect(await listMatchingIds(`host=${ready.sandbox.host}`)).toEqual([failed.id, ready.id]);
  });
});

describe("the list", () => {
  let client: Anthropic["beta"]["sessions"];
  let createdSessions: Session[];

  beforeAll(async () => {
    ({ client, createdSessions } = await createTenantWithSessions("list", 3));
  });

  test("is filtered by created_at", async () => {
    const [{ id, created_at }, second, third] = createdSessions;
    expect(await collectIds(client.list({ "created_at[lte]": created_at }))).toEqual([id]);
    expect(await collectIds(client.list({ "created_at[gt]": created_at, order: "asc" }))).toEqual([
      second.id,
      third.id,
    ]);
  });

  test("returns the previous page for prev_page", async () => {
    const [, second, third] = createdSessions;
    const firstPage = await client.list({ limit: 2, page: null });
    const previousPage = await client.list({ limit: 2, page: (await firstPage.getNextPage()).prev_page });
    for (const { data, prev_page, next_page } of [firstPage, previousPage])
      expect([data.map(({ id }) => id), prev_page, next_page]).toEqual([[third.id, second.id], null, second.id]);
  });
});

describe("an update", () => {
  let client: Anthropic["beta"]["sessions"];
  let session: Anthropic.Beta.BetaManagedAgentsSession;

  beforeAll(async () => {
    const tenant = await createTenantWithSessions("update", 1);
    const [{ id }] = tenant.createdSessions;
    client = tenant.client;
    await client.update(id, { title: "renamed", metadata: { a: "1", b: "2" } });
    session = await client.update(id, { metadata: { a: null } });
  });

  test("keeps omitted fields and merges metadata", () => {
    expect([session.title, session.metadata]).toEqual(["renamed", { b: "2" }]);
  });

  test("changes which metadata filters match", async () => {
    expect(await collectIds(client.list({ metadata: { a: "1" } }))).toEqual([]);
    expect(await collectIds(client.list({ metadata: { b: "2" } }))).toEqual([session.id]);
  });

  test("records a session.updated event", async () => {
    const { data } = await client.events.list(session.id, { types: ["session.updated"] });
    expect(data).toMatchObject([{ title: "renamed" }, {}]);
  });

  test("has its event excluded by an earlier created_at filter", async () => {
    const query = { types: ["session.updated"], "created_at[lte]": session.created_at };
    expect((await client.events.list(session.id, query)).data).toEqual([]);
  });
});

describe("archiving", () => {
  const ARCHIVED_FIELDS = { status: "terminated", archived_at: expect.any(String) };

  test("terminates a live session", async () => {
    const { client, createdSessions } = await createTenantWithSessions("archive-live", 1);
    expect(await client.archive(createdSessions[0].id)).toMatchObject(ARCHIVED_FIELDS);
  });

  test("applies to a deleted session", async () => {
    const { client, createdSessions } = await createTenantWithSessions("archive-deleted", 1);
    await client.delete(createdSessions[0].id);
    expect(await client.archive(createdSessions[0].id)).toMatchObject(ARCHIVED_FIELDS);
  });

  test("hides a session from lists without include_archived", async () => {
    const { client, createdSessions } = await createTenantWithSessions("archive-list", 2);
    const [archivedSession, liveSession] = createdSessions;
    await client.archive(archivedSession.id);
    expect(await collectIds(client.list())).toEqual([liveSession.id]);
    expect(await collectIds(client.list({ include_archived: true }))).toEqual([liveSession.id, archivedSession.id]);
  });
});
