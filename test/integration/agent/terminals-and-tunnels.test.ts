/** Authentication and CLI commands for terminals and tunnels. The provider tests cover the data that they transfer. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { json, text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { Berth } from "../../../client/client.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { Daemon } from "../../support/daemon.ts";
import { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { CLI_PATH } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;
let agent: AgentClient;
beforeAll(async () => {
  berth = await Installation.start();
  agent = await AgentClient.createSession(berth);
});
afterAll(() => berth.destroy());

test.concurrent.each(["terminal", "tunnel"])("rejects a %s connection without an API key", async (route) => {
  const [error] = await once(new WebSocket(agent.buildUrl(route)), "error");
  expect(error.message).toContain("401");
});

test.concurrent("closes a terminal when its API key is revoked", async () => {
  const { id, key } = await berth.call("POST", "keys", { owner: "revoked", role: "admin" });
  const socket = await new Berth({ url: berth.url, apiKey: key }).openTerminal(agent.id, {});
  socket.resume();
  await waitUntil("the shell is running", () => agent.countProcesses(".*bash -i"));
  await Promise.all([once(socket, "close"), berth.call("DELETE", `keys/${id}`)]);
  await waitUntil("the shell has exited", async () => (await agent.countProcesses(".*bash -i")) === 0);
});

test.concurrent("berth shell exits at the end of piped input", async () => {
  const { id } = await berth.createReadySession({ config: {} });
  const options = { env: { ...process.env, ...berth.env }, timeout: 30_000 };
  const shell = spawn(process.execPath, [CLI_PATH, "shell", id], options);
  shell.stdin.end("sleep 0.5; echo $((6 * 7))\n");
  const [stdout, [exitCode, signal]] = await Promise.all([text(shell.stdout), once(shell, "exit")]);
  expect(stdout).toContain("42\r\n");
  expect({ exitCode, signal }).toEqual({ exitCode: 0, signal: null });
});

test.concurrent("berth forward keeps forwarding after it reports a closed port", async () => {
  const localPort = await findFreePort();
  const argv = [process.execPath, CLI_PATH, "forward", agent.id, `${localPort}:8000`];
  const forwarder = await new Daemon(argv, berth.env, (output) => output.includes("->")).start();
  try {
    await once(connect(localPort, "127.0.0.1").resume(), "close");
    await waitUntil("the closed port is reported", () =>
      forwarder.output.includes("Nothing in the sandbox listens on port 8000"),
    );
    await agent.writeFile("page", "served");
    await agent.waitForOutput(await agent.startProcess("python3 -u -m http.server --bind 127.0.0.1 8000"), "Serving");
    expect(await (await fetch(`http://127.0.0.1:${localPort}/page`)).text()).toBe("served");
  } finally {
    await forwarder.stop();
  }
});

test.concurrent("berth forward rejects an invalid port", async () => {
  expect(await berth.runCli(["forward", agent.id, "70000"])).toMatchObject({
    code: 2,
    stderr: "berth: 70000: must be PORT or LOCAL:PORT\n",
  });
});

test.concurrent("rejects a tunnel request that is not a WebSocket upgrade", async () => {
  expect(await summarizeResponse(agent.request("GET", "tunnel?port=8000"))).toMatch(/^400 .*WebSocket/);
});

test.concurrent("serves a POST with an h2c upgrade header as an ordinary request", async () => {
  const headers = { "x-api-key": berth.apiKey, connection: "Upgrade, HTTP2-Settings", upgrade: "h2c" };
  const execRequest = request(agent.buildUrl("exec"), { method: "POST", headers });
  const [response] = await once(execRequest.end(JSON.stringify({ command: "echo hi" })), "response");
  expect(await json(response)).toMatchObject({ stdout: "hi\n" });
});
