import { once } from "node:events";
import { WebSocket } from "ws";
import type { AuditEntry } from "../../../core/schemas/responses/audit.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { uploadScriptArtifact } from "../../support/artifacts.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import { Installation } from "../../support/installation.ts";
import { waitUntil } from "../../support/wait.ts";
import { buildBusyboxRequest, CommandGate } from "../crash/helpers.ts";

const SECRET = "fake-secret-value";
const DAY_MS = 86_400_000;

let berth: Installation;
/** `admin` (ann) and `user` (bo) belong to the tenant that may mount the host directory. */
let admin: Installation;
let user: Installation & { keyId: string };
let session: Session;

beforeAll(async () => {
  berth = await Installation.start();
  admin = await withNewApiKey(berth, { owner: "ann", role: "admin" });
  user = await withNewApiKey(admin, { owner: "bo" });
  session = await user.createReadySession(buildBusyboxRequest(berth, []));
});
afterAll(() => berth.destroy());

/** Lists the audit entries that match `filter`, oldest first. */
const listEntries = async (filter: Record<string, string>, caller = admin): Promise<AuditEntry[]> =>
  (await caller.call("GET", `audit?${new URLSearchParams({ order: "asc", limit: "1000", ...filter })}`)).data;

const summarizeEntry = ({ action, outcome, details }: AuditEntry) => [action, outcome, details];

describe("the entries of a session that is created, resolved, used, read and deleted", () => {
  let sessionId: string;
  let execRequestId: string | null;
  let entries: AuditEntry[];
  beforeAll(async () => {
    const steps = [{ command: "exit 3", env: { A: SECRET } }];
    sessionId = (await user.createSessionAndWait(buildBusyboxRequest(berth, steps, { env: { B: SECRET } }))).id;
    const path = `sessions/${sessionId}`;
    await admin.call("POST", `${path}/resolve?wait=100`, { action: "skip", step_id: "setup-0", attempt: 1 });
    const execRequest = { command: "exit 7", env: { C: SECRET }, stdin: SECRET };
    execRequestId = (await user.request("POST", `${path}/exec`, execRequest)).headers.get("request-id");
    await user.call("GET", path);
    await user.call("DELETE", path);
    entries = await listEntries({ session_id: sessionId });
  });

  test("name the actor of each request", () => {
    expect(entries.map(({ actor }) => actor)).toEqual(["bo", "ann", "bo", "bo"]);
  });

  test("record the action, outcome and details of each mutating request", () => {
    expect(entries.map(summarizeEntry)).toEqual([
      ["POST /v1/sessions", "succeeded", { image: expect.any(String), setup_commands: ["exit 3"] }],
      ["POST /v1/sessions/:id/resolve", "succeeded", { action: "skip", step_id: "setup-0", attempt: 1 }],
      [
        "POST /v1/sessions/:id/exec",
        "succeeded",
        { command: "exit 7", env_names: ["C"], stdin_characters: SECRET.length },
      ],
      ["DELETE /v1/sessions/:id", "succeeded", {}],
    ]);
  });

  test("record the API key, request ID and exit code of an exec request", () => {
    expect(entries[2]).toMatchObject({ key_id: user.keyId, via: "key", exit_code: 7, request_id: execRequestId });
  });

  test("are stored with encrypted details", () => {
    const rows = berth.query<{ details: Uint8Array }>("select details from audit where session_id = ?", sessionId);
    expect(rows).toHaveLength(4);
    expect(rows.map(({ details }) => Buffer.from(details).toString()).join()).not.toContain("exit 7");
  });
});

describe("the entries of a session token", () => {
  const toolCall = { name: "execute_command", arguments: { command: "echo", args: ["from a tool"] } };
  let summaries: unknown[];
  beforeAll(async () => {
    const agent = await new AgentClient(user, session.id).withToken({ tools: [toolCall.name] });
    const headers = { accept: "application/json, text/event-stream", "content-type": "application/json" };
    await agent.request("POST", "mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params: toolCall }, headers);
    await agent.requestFileWrite("notes", SECRET);
    summaries = (await listEntries({ session_id: session.id }))
      .filter(({ via }) => via === "token")
      .map(summarizeEntry);
  });

  test("record an MCP tool call once, with its arguments", () => {
    expect(summaries.slice(0, -1)).toEqual([["MCP execute_command", "succeeded", toolCall.arguments]]);
  });

  test("record a forbidden request", () => {
    expect(summaries.at(-1)).toEqual(["PUT /v1/sessions/:id/files", "forbidden", { path: "notes" }]);
  });
});

test.concurrent("records a terminal connection", async () => {
  const url = new AgentClient(user, session.id).buildUrl("terminal");
  const socket = new WebSocket(url, { headers: { "x-api-key": user.apiKey } });
  await once(socket, "open");
  socket.terminate();
  expect(await listEntries({ action: "GET /v1/sessions/:id/terminal" })).toMatchObject([
    { actor: "bo", session_id: session.id },
  ]);
});

test.concurrent("records the creation of an API key", async () => {
  expect(await listEntries({ object_id: user.keyId })).toMatchObject([
    { actor: "ann", action: "POST /v1/keys", details: { owner: "bo" } },
  ]);
});

test.concurrent("records a request to the OpenAI-compatible API", async () => {
  const environment = { type: "openai_hosted", setup_commands: [{ command: "true" }], env: { A: SECRET } };
  const response = await fetch(`${berth.url}/openai/v1/agents/environments`, {
    method: "POST",
    headers: { authorization: `Bearer ${user.apiKey}` },
    body: JSON.stringify({ environment }),
  });
  const { id } = (await response.json()) as { id: string };
  expect((await listEntries({ session_id: id })).map(summarizeEntry)).toEqual([
    ["POST /openai/v1/agents/environments", "succeeded", { setup_commands: ["true"] }],
  ]);
});

test.concurrent("records a build under its environment, without a session ID", async () => {
  const config = { setup_commands: [{ command: "true", cache: true }] };
  const { id } = await admin.call("POST", "environments", { name: "built", config });
  await admin.call("POST", `environments/${id}/builds`);
  expect(await listEntries({ action: "POST /v1/environments/:id/builds" })).toMatchObject([
    { session_id: null, object_id: id },
  ]);
});

describe("after an approved artifact run with a credential", () => {
  let credentialId: string;
  let approvalId: string;
  let ticket: string;
  let runFields: object;
  let runRequestId: string;
  beforeAll(async () => {
    const credential = await storeCredential(user, SECRET);
    const artifact = await uploadScriptArtifact(user, "exit 5");
    const { approval } = await user.call("POST", `artifacts/${artifact.id}/prepare`, buildCredentialEnv(credential));
    [credentialId, approvalId] = [credential.id, approval.id];
    ({ ticket } = await admin.call("POST", `approvals/${approvalId}/approve`));
    runFields = { artifact_id: artifact.id, entrypoint: "run.sh" };
    const { headers } = await user.request("POST", `sessions/${session.id}/exec`, { ...runFields, ticket });
    runRequestId = headers.get("request-id") ?? "";
  });

  test("records the creation of the credential", async () => {
    expect(await listEntries({ object_id: credentialId })).toMatchObject([
      { action: "POST /v1/vaults/:id/credentials" },
    ]);
  });

  test("records the approval", async () => {
    expect(await listEntries({ object_id: approvalId })).toMatchObject([
      { actor: "ann", action: "POST /v1/approvals/:id/approve" },
    ]);
  });

  test("records the run with its exit code", async () => {
    expect(await listEntries({ request_id: runRequestId })).toMatchObject([
      { session_id: session.id, details: runFields, exit_code: 5 },
    ]);
  });

  test("has no secret value, ticket or API key in any entry", async () => {
    const serializedEntries = JSON.stringify(await listEntries({}));
    for (const secret of [SECRET, ticket, user.apiKey]) expect(serializedEntries).not.toContain(secret);
  });
});

describe("GET /v1/audit", () => {
  let otherTenantAdmin: Installation;
  beforeAll(async () => {
    otherTenantAdmin = await withNewApiKey(berth, { tenant: "other", owner: "cy", role: "admin" });
    for (const display_name of ["a", "b"]) await otherTenantAdmin.call("POST", "vaults", { display_name });
    await otherTenantAdmin.request("DELETE", "vaults/not%00an%20id");
  });

  test.concurrent("paginates the entries, newest first", async () => {
    const firstPage = await otherTenantAdmin.call("GET", "audit?limit=2");
    const lastPage = await otherTenantAdmin.call("GET", `audit?limit=2&page=${firstPage.next_page}`);
    const displayNames = [...firstPage.data, ...lastPage.data].map(({ details }) => details.display_name);
    expect(displayNames).toEqual([undefined, "b", "a"]);
    expect(lastPage.next_page).toBeNull();
  });

  test.concurrent("returns a null object_id for a request with a malformed ID", async () => {
    const entries = await listEntries({}, otherTenantAdmin);
    expect(entries.at(-1)).toMatchObject({ action: "DELETE /v1/vaults/:id", object_id: null });
  });

  test.concurrent("filters by outcome", async () => {
    expect(await listEntries({ outcome: "succeeded" }, otherTenantAdmin)).toHaveLength(2);
  });

  test.concurrent("filters by created_at", async () => {
    const [oldestEntry] = await listEntries({}, otherTenantAdmin);
    expect(await listEntries({ "created_at[lt]": oldestEntry?.created_at ?? "" }, otherTenantAdmin)).toEqual([]);
  });

  test.concurrent("omits the entries of other tenants", async () => {
    expect(await listEntries({ actor: "cy" })).toEqual([]);
  });

  test.concurrent("requires an admin's key", async () => {
    expect((await user.request("GET", "audit")).status).toBe(403);
  });

  test.concurrent("rejects an unknown outcome", async () => {
    const response = await otherTenantAdmin.request("GET", "audit?outcome=fine");
    expect(getErrorSummary(response).slice(0, 2)).toEqual([400, "outcome"]);
  });
});

describe("after a crash during a command, and a restart", () => {
  let gate: CommandGate;
  beforeAll(async () => {
    gate = new CommandGate(berth);
    const execFailure = expect(user.exec(session, gate.command)).rejects.toThrow("fetch failed");
    await gate.waitForStarts();
    const isEntryStored = () => berth.query("select id from audit where outcome = 'started'").length > 0;
    await waitUntil("the command's entry is stored", isEntryStored);
    await Promise.all([berth.api.stop(), execFailure]);
    await berth.worker.stop();
    // The default retention period is 30 days.
    berth.query("update audit set created_at = ? where actor = 'ann'", Date.now() - 31 * DAY_MS);
    berth.query("update audit set created_at = ? where actor = 'bo'", Date.now() - 29 * DAY_MS);
    await Promise.all([berth.api.start(), berth.worker.start()]);
  });

  test("deletes only the entries that are older than the retention period", async () => {
    await waitUntil("the expired entries are deleted", async () => (await listEntries({ actor: "ann" })).length === 0);
    expect(await listEntries({ actor: "bo" })).not.toEqual([]);
  });

  test("keeps the entry of the interrupted command", async () => {
    expect(await listEntries({ outcome: "started" })).toMatchObject([
      { actor: "bo", details: { command: gate.command } },
    ]);
  });
});
