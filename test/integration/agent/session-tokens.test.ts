import { NATIVE_ROUTES } from "../../../api/routes/index.ts";
import { TOOL_NAMES } from "../../../core/schemas/processes.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { openStream, TRUNCATED_RESPONSE_ERROR } from "../../support/streams.ts";

let berth: Installation;
let session: AgentClient;
let otherSession: AgentClient;

beforeAll(async () => {
  berth = await Installation.start();
  [session, otherSession] = await Promise.all([AgentClient.createSession(berth), AgentClient.createSession(berth)]);
});
afterAll(() => berth.destroy());

/** Returns a valid `[method, path, body]` for the route of each tool, by tool name. */
const buildToolRequests = (processId) => ({
  execute_command: ["POST", "exec", { command: "true" }],
  start_process: ["POST", "processes", { command: "true" }],
  list_processes: ["GET", "processes"],
  get_process_output: ["GET", `processes/${processId}/output`],
  wait_for_process: ["POST", `processes/${processId}/wait`],
  kill_process: ["POST", `processes/${processId}/kill`],
  release_process: ["DELETE", `processes/${processId}`],
  write_file: ["PUT", "files?path=written", {}],
  read_file: ["GET", "files?path=/etc/passwd"],
});

const listAgentRequests = (processId) => [...Object.values(buildToolRequests(processId)), ["POST", "mcp", {}]];

describe("a session token", () => {
  test.concurrent("is rejected after ttl_seconds, which also closes its open stream", async () => {
    const path = `processes/${await session.startProcess("sleep 600")}/output`;
    const tokenClient = await session.withToken({ ttl_seconds: 4 });
    const headers = { "x-api-key": tokenClient.apiKey };
    const stream = await openStream(berth, `sessions/${session.id}/${path}?follow=true`, headers);
    await expect(stream.completeText).rejects.toMatchObject(TRUNCATED_RESPONSE_ERROR);
    expect(await summarizeResponse(tokenClient.request("GET", path))).toMatch(/^401 unauthenticated: .*expired/);
  });

  test.concurrent("is rejected on all routes except the process, file and MCP routes", async () => {
    const headers = { "x-api-key": (await session.withToken()).apiKey };
    const otherRoutes = NATIVE_ROUTES.filter(({ path }) => !/^sessions\/:id\/(exec|processes|files|mcp)\b/.test(path));
    expect(otherRoutes.map(({ path }) => path)).toEqual(
      expect.arrayContaining(["approvals/:id/approve", "sessions/:id/tokens"]),
    );
    for (const { method, path } of otherRoutes) {
      const response = berth.request(method, path.replaceAll(/:\w+/g, session.id), undefined, headers);
      expect(`${method} ${path}: ${await summarizeResponse(response)}`).toContain(`${path}: 403 forbidden`);
    }
  });

  test.concurrent.each(Object.keys(buildToolRequests("")))("requires the tool %s for its HTTP route", async (tool) => {
    const request = buildToolRequests(await session.startProcess("true"))[tool];
    const clientWithoutTool = await session.withToken({ tools: TOOL_NAMES.filter((name) => name !== tool) });
    const clientWithTool = await session.withToken({ tools: [tool] });
    expect(await summarizeResponse(clientWithoutTool.request(...request))).toBe(
      `403 forbidden: This token was not granted the tool ${tool}.`,
    );
    expect(await summarizeResponse(clientWithTool.request(...request))).toBe("200");
  });

  test.concurrent("gets 404 for another session", async () => {
    const processId = await otherSession.startProcess("sleep 600");
    const client = new AgentClient(berth, otherSession.id, (await session.withToken()).apiKey);
    for (const request of listAgentRequests(processId))
      expect(await summarizeResponse(client.request(...request))).toMatch(/^404 .*no session/);
    expect((await otherSession.getProcessOutput(processId)).state).toBe("running");
  });

  test.concurrent("gets 404 for another session's process", async () => {
    const processId = await otherSession.startProcess("sleep 600");
    const tokenClient = await session.withToken();
    for (const request of listAgentRequests(processId).filter(([, path]) => path.includes(processId)))
      expect(await summarizeResponse(tokenClient.request(...request))).toMatch(/^404 .*no process/);
    expect((await otherSession.getProcessOutput(processId)).state).toBe("running");
  });

  test.concurrent("can use a credential that it was granted", async () => {
    const credential = await storeCredential(berth, "made-up-granted");
    const tokenClient = await session.withToken({ credential_ids: [credential.id] });
    const request = { command: "printf %s $TOKEN | wc -c", ...buildCredentialEnv(credential) };
    expect((await tokenClient.call("POST", "exec", request)).stdout).toBe(`${"made-up-granted".length}\n`);
  });

  test.concurrent("cannot use a credential that it was not granted", async () => {
    const grantedCredential = await storeCredential(berth, "made-up-granted");
    const tokenClient = await session.withToken({ credential_ids: [grantedCredential.id] });
    const request = { command: "true", ...buildCredentialEnv(await storeCredential(berth, "made-up-other")) };
    for (const route of ["exec", "processes"])
      expect(await summarizeResponse(tokenClient.request("POST", route, request))).toMatch(/^403 .*was not granted/);
  });

  test.concurrent("cannot be granted an unknown credential", async () => {
    const response = session.request("POST", "tokens", { credential_ids: ["absent"] });
    expect(await summarizeResponse(response)).toMatch(/^400 invalid_request: credential_ids\[0\]/);
  });

  test.concurrent("is rejected after the API key that created it is revoked", async () => {
    const { id, key } = await berth.call("POST", "keys", { owner: "revoked", role: "admin" });
    const tokenClient = await new AgentClient(berth, session.id, key).withToken();
    expect(await summarizeResponse(tokenClient.request("GET", "processes"))).toBe("200");
    await berth.call("DELETE", `keys/${id}`);
    expect(await summarizeResponse(tokenClient.request("GET", "processes"))).toMatch(/^401 unauthenticated/);
  });
});

describe("a session that is not ready", () => {
  async function expectSessionNotReady(client) {
    for (const request of listAgentRequests("any"))
      expect(await summarizeResponse(client.request(...request))).toMatch(/^409 session_not_ready/);
  }

  async function createFailedSession() {
    const { id, phase } = await berth.createSessionAndWait(buildSessionRequest(["false"]));
    expect(phase).toBe("failed");
    return new AgentClient(berth, id);
  }

  test.concurrent("rejects API keys and tokens during setup", async () => {
    const request = buildSessionRequest([createGate(berth, "setup").waitCommand], {}, { resources: [berth.hostMount] });
    const keyClient = new AgentClient(berth, (await berth.createSession(request)).id);
    await Promise.all([expectSessionNotReady(keyClient), expectSessionNotReady(await keyClient.withToken())]);
  });

  test.concurrent("rejects tokens after a failed setup", async () => {
    await expectSessionNotReady(await (await createFailedSession()).withToken());
  });

  test.concurrent("accepts API keys after a failed setup", async () => {
    expect(await (await createFailedSession()).runShell("echo inside")).toBe("inside");
  });
});
