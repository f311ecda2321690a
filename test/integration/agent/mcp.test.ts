import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AgentClient } from "../../support/agent-client.ts";
import { Installation } from "../../support/installation.ts";
import { buildInlineFile } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

const CURRENT_REVISION = "2026-07-28";
const PREVIOUS_REVISION = "2025-11-25";

/** Client options that pin each protocol revision. */
const CLIENT_OPTIONS = {
  [CURRENT_REVISION]: { versionNegotiation: { mode: { pin: CURRENT_REVISION } } },
  [PREVIOUS_REVISION]: { versionNegotiation: { mode: "legacy" }, supportedProtocolVersions: [PREVIOUS_REVISION] },
};

let berth: Installation;
let session: AgentClient;
const clients = [];

beforeAll(async () => {
  berth = await Installation.start();
  session = await AgentClient.createSession(berth, { command_policy: { deny: ["sudo"] } });
});

afterAll(async () => {
  await Promise.all(clients.map((client) => client.close()));
  await berth.destroy();
});

/** Creates a session token, and returns the URL and headers with which a client uses it. */
async function createEndpoint(agent, grant = {}, query = "") {
  const { token, mcp_url } = await agent.call("POST", "tokens", grant);
  return { url: mcp_url + query, headers: { Authorization: `Bearer ${token}` } };
}

async function connectClient({ url, headers }, options = CLIENT_OPTIONS[CURRENT_REVISION]) {
  const client = new Client({ name: "test", version: "1" }, options);
  clients.push(client);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  return client;
}

const listToolNames = async (client) => (await client.listTools()).tools.map(({ name }) => name);

/** Calls a tool and returns its structured result, which must equal its text content. Throws on an error result. */
async function callTool(client, name, input = {}) {
  const { content, isError, structuredContent } = await client.callTool({ name, arguments: input });
  const [{ text }] = content;
  if (isError) throw new Error(text);
  expect(JSON.parse(text)).toEqual(structuredContent);
  return structuredContent;
}

describe.each([CURRENT_REVISION, PREVIOUS_REVISION])("protocol revision %s", (revision) => {
  const connectWithToken = async (grant = {}, query = "") =>
    connectClient(await createEndpoint(session, grant, query), CLIENT_OPTIONS[revision]);
  let client: Client;

  beforeAll(async () => {
    client = await connectWithToken();
  });

  test("is negotiated", () => {
    expect(client.getNegotiatedProtocolVersion()).toBe(revision);
  });

  test("annotates every tool with all four hints", async () => {
    const { tools } = await client.listTools();
    const readOnly = { readOnlyHint: true, idempotentHint: true, destructiveHint: false, openWorldHint: false };
    const idempotentWrite = { readOnlyHint: false, idempotentHint: true, destructiveHint: true, openWorldHint: false };
    const codeExecution = { readOnlyHint: false, idempotentHint: false, destructiveHint: true, openWorldHint: true };
    expect(Object.fromEntries(tools.map(({ name, annotations }) => [name, annotations]))).toEqual({
      get_process_output: readOnly,
      wait_for_process: readOnly,
      list_processes: readOnly,
      read_file: readOnly,
      kill_process: idempotentWrite,
      release_process: idempotentWrite,
      write_file: idempotentWrite,
      start_process: codeExecution,
      execute_command: codeExecution,
      execute_code: codeExecution,
    });
  });

  test("offers only the tools that are both granted and in the tools parameter", async () => {
    const grant = { tools: ["read_file", "list_processes"] };
    const restricted = await connectWithToken(grant, "?tools=list_processes,execute_command");
    expect(await listToolNames(restricted)).toEqual(["list_processes"]);
    for (const name of ["read_file", "execute_command"])
      await expect(callTool(restricted, name)).rejects.toThrow(`There is no tool ${name}`);
  });

  test("prefixes tool names with the namespace parameter", async () => {
    const namespaced = await connectWithToken({}, "?tools=list_processes&namespace=box");
    expect(await listToolNames(namespaced)).toEqual(["box_list_processes"]);
    expect(await callTool(namespaced, "box_list_processes")).toHaveProperty("processes");
    await expect(callTool(namespaced, "list_processes")).rejects.toThrow("There is no tool list_processes");
  });

  test.each([
    ["python", "import sys\nprint('☃')\nsys.exit(3)"],
    ["node", "console.log('☃'); require('node:process').exitCode = 3"],
    ["shell", "echo ☃\nexit 3"],
  ])("execute_code runs %s", async (language, code) => {
    expect(await callTool(client, "execute_code", { language, code })).toMatchObject({ exit_code: 3, stdout: "☃\n" });
  });

  test("read_file truncates text at a character boundary and resumes from next_offset", async () => {
    const path = `${revision}/text`;
    await callTool(client, "write_file", { path, content: "☃☃☃" });
    const firstRange = await callTool(client, "read_file", { path, limit: 7 });
    expect(firstRange).toMatchObject({ content: "☃☃", encoding: "utf8", truncated: true });
    const secondRange = await callTool(client, "read_file", { path, offset: firstRange.next_offset });
    expect(secondRange).toMatchObject({ content: "☃", truncated: false });
  });

  test("read_file returns binary content in base64", async () => {
    const file = { path: `${revision}/binary`, content: "/wAB", encoding: "base64" };
    await callTool(client, "write_file", file);
    expect(await callTool(client, "read_file", { path: file.path })).toMatchObject(file);
  });

  test("read_file lists the entries of a directory", async () => {
    const path = `${revision}/directory`;
    for (const name of ["b", "a"]) await callTool(client, "write_file", { path: `${path}/${name}`, content: "" });
    expect((await callTool(client, "read_file", { path })).entries).toMatchObject([{ name: "a" }, { name: "b" }]);
  });

  test.each([
    ["execute_command", {}, "command: "],
    ["execute_command", { command: "true", shell: "zsh" }, "shell: "],
    ["execute_code", { language: "shell", code: "sudo id" }, 'deny rule "sudo"'],
    ["read_file", { path: "missing" }, "/workspace/missing"],
    ["write_file", { path: "invalid", content: "not base64!", encoding: "base64" }, "content: "],
    ["kill_process", { process_id: "missing" }, "no process missing"],
  ])("%s with %j returns an error result that names the cause", async (name, input, expectedText) => {
    expect(await client.callTool({ name, arguments: input })).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining(expectedText) }],
    });
  });
});

test("a client that negotiates automatically gets the current revision", async () => {
  const client = await connectClient(await createEndpoint(session), { versionNegotiation: { mode: "auto" } });
  expect(client.getNegotiatedProtocolVersion()).toBe(CURRENT_REVISION);
});

test("berth mcp prints a working client configuration without the API key", async () => {
  const { stdout } = await berth.runCli(["mcp", session.id, "--tools", "read_file,write_file", "--namespace", "box"]);
  const client = await connectClient(JSON.parse(stdout).mcpServers.berth);
  expect(await listToolNames(client)).toEqual(["box_read_file", "box_write_file"]);
  expect(stdout).not.toContain(berth.apiKey);
});

describe.each([CURRENT_REVISION, PREVIOUS_REVISION])("the HTTP endpoint, with revision %s", (revision) => {
  /** Sends `tools/list` without the SDK's client, which does not expose the HTTP response. */
  async function postListTools({ url, headers }, extraHeaders = {}) {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": revision,
      "io.modelcontextprotocol/clientCapabilities": {},
    };
    const params = revision === CURRENT_REVISION ? { _meta } : {};
    const response = await fetch(url, {
      method: "POST",
      headers: {
        ...headers,
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": revision,
        "mcp-method": "tools/list",
        ...extraHeaders,
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list", params }),
    });
    return { status: response.status, headers: response.headers, body: await response.json() };
  }

  test("responds with JSON and a request ID", async () => {
    const { headers, body } = await postListTools(await createEndpoint(session));
    expect(headers.get("content-type")).toMatch(/^application\/json/);
    expect(headers.get("request-id")).toMatch(/^req_/);
    expect(body.result.tools).toHaveLength(10);
  });

  test.each(["http://127.0.0.1:8710", "http://localhost:6274"])("accepts the Origin %s", async (origin) => {
    expect((await postListTools(await createEndpoint(session), { origin })).status).toBe(200);
  });

  test.each(["https://other.invalid", "http://localhost.other.invalid", "null"])(
    "rejects the Origin %s",
    async (origin) => {
      expect(await postListTools(await createEndpoint(session), { origin })).toMatchObject({
        status: 403,
        body: { error: { message: expect.stringContaining(`Origin header ${origin} is not allowed`) } },
      });
    },
  );

  test("rejects an unknown name in the tools parameter", async () => {
    expect(await postListTools(await createEndpoint(session, {}, "?tools=missing"))).toMatchObject({
      status: 400,
      body: { error: { details: { field: expect.stringMatching(/^tools/) } } },
    });
  });

  test("returns 404 for a token of another session", async () => {
    const { headers } = await createEndpoint(await AgentClient.createSession(berth));
    expect(await postListTools({ url: session.buildUrl("mcp"), headers })).toMatchObject({
      status: 404,
      body: { error: { message: expect.stringContaining("There is no session") } },
    });
  });
});

test.each(["GET", "DELETE"])("%s returns 405", async (method) => {
  const { url, headers } = await createEndpoint(session);
  const response = await fetch(url, { method, headers });
  expect([response.status, response.headers.get("allow")]).toEqual([405, "POST"]);
});

describe("an agent that has only a session token", () => {
  let client: Client;

  beforeAll(async () => {
    const testSource = [
      "import test from 'node:test'; import { sum } from './sum.mjs';",
      "test(() => { if (sum(1, 2) !== 3) throw new Error(); });",
    ].join("\n");
    const resources = [
      buildInlineFile("/workspace/sum.mjs", "export const sum = (a, b) => a - b;"),
      buildInlineFile("/workspace/sum.test.mjs", testSource),
    ];
    client = await connectClient(await createEndpoint(await AgentClient.createSession(berth, { resources })));
  });

  const getExitCode = async (command) => (await callTool(client, "execute_command", { command })).exit_code;

  test("fixes a failing test by editing a file", async () => {
    expect(await getExitCode("node --test")).toBe(1);
    const { content } = await callTool(client, "read_file", { path: "sum.mjs" });
    await callTool(client, "write_file", { path: "sum.mjs", content: content.replace("a - b", "a + b") });
    expect(await getExitCode("node --test")).toBe(0);
  });

  test("cannot kill a process of another session", async () => {
    const process_id = await session.startProcess("sleep 600");
    await expect(callTool(client, "kill_process", { process_id })).rejects.toThrow(`no process ${process_id}`);
  });

  test("keeps control of a background process across a worker restart", async () => {
    const CURL_CONNECTION_FAILED = 7;
    const requestPath = (path) => getExitCode(`curl -s 127.0.0.1:8000/${path}`);
    const { id: process_id } = await callTool(client, "start_process", { command: "python3 -u -m http.server 8000" });
    await waitUntil("the HTTP server responds", async () => (await requestPath("before")) === 0);

    await berth.worker.stop("SIGKILL");
    const pendingReport = callTool(client, "get_process_output", { process_id });
    await berth.worker.start();
    expect(await pendingReport).toMatchObject({ state: "running", stderr: expect.stringContaining("GET /before") });
    expect(await requestPath("after")).toBe(0);

    expect((await callTool(client, "kill_process", { process_id })).state).toBe("exited");
    expect(await requestPath("killed")).toBe(CURL_CONNECTION_FAILED);
    const { stderr } = await callTool(client, "wait_for_process", { process_id, filter_lines: "GET" });
    expect(stderr.match(/GET \S+/g)).toEqual(["GET /before", "GET /after"]);
    await callTool(client, "release_process", { process_id });
    expect(await callTool(client, "list_processes")).toEqual({ processes: [] });
  });
});
