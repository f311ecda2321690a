/** `berth shell` and `berth forward`, on every provider. */
import { spawn } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { Berth } from "../../../client/client.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { Daemon } from "../../support/daemon.ts";
import type { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { CLI_PATH, runOrThrow } from "../../support/processes.ts";
import { buildInlineFile } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import { buildUniqueSleepCommand, describeEachProvider, IS_LINUX, ProvidersFixture } from "./helpers.ts";

const SERVERS_SOURCE = readFileSync("test/integration/providers/sandbox-servers.mjs");
const CTRL_C = "\x03";
const CTRL_D = "\x04";

let fixture: ProvidersFixture;
let berth: Installation;
beforeAll(async () => {
  fixture = await ProvidersFixture.start();
  berth = fixture.berth;
});
afterAll(() => fixture.destroy());

/** Runs `berth shell` on a pseudo-terminal of 30 rows and 100 columns, and waits for its first prompt. */
async function openShell({ id }: AgentClient) {
  const command = `tty; stty rows 30 columns 100; exec '${process.execPath}' '${CLI_PATH}' shell ${id}`;
  const env = { ...process.env, ...berth.env, TERM: "xterm" };
  const terminalProcess = spawn("script", ["-qefc", command, "/dev/null"], { env });
  let output = "";
  terminalProcess.stdout.on("data", (chunk) => (output += chunk));
  // The rejection puts the output in the timeout error.
  const waitForOutput = (pattern: RegExp) =>
    waitUntil(`the terminal's output matches ${pattern}`, () => pattern.exec(output) ?? Promise.reject(output));
  const exitPromise = once(terminalProcess, "exit");
  await waitForOutput(/[$#] /);
  return {
    terminalProcess,
    waitForOutput,
    sendKeys: (keys: string) => terminalProcess.stdin.write(keys),
    /** Resolves with `[exitCode, signal]`. */
    waitForExit: () => exitPromise,
  };
}

const connectHalfOpen = (port: number) => connect({ host: "127.0.0.1", port, allowHalfOpen: true });

/** `openShell` requires `script` from util-linux. */
const testWithTerminal = IS_LINUX ? test.concurrent : test.skip;

describeEachProvider(["docker", "ssh", "local"], (config, provider) => {
  let agent: AgentClient;
  let forwardProcess: Daemon;
  /** The local port that is forwarded to each server in `sandbox-servers.mjs`. */
  let localPorts: Record<"http" | "digest" | "echo", number>;

  beforeAll(async () => {
    agent = await AgentClient.createSession(berth, {
      ...config,
      ...(provider === "docker" && { networking: { type: "none" } }),
      env: { CONFIGURED: "made-up-value" },
      resources: [buildInlineFile("/workspace/servers.mjs", SERVERS_SOURCE)],
    });
    const { stdout } = await agent.waitForOutput(await agent.startProcess("node servers.mjs"), "\n");
    const portMappings = stdout.split(" ").map((sandboxPort) => `0:${Number(sandboxPort)}`);
    const argv = [process.execPath, CLI_PATH, "forward", agent.id, ...portMappings];
    const isReady = (output: string) => output.split("\n").length > portMappings.length;
    forwardProcess = await new Daemon(argv, berth.env, isReady).start();
    const [http = 0, digest = 0, echo = 0] = forwardProcess.output
      .matchAll(/:(\d+) ->/g)
      .map(([, port]) => Number(port));
    localPorts = { http, digest, echo };
  });
  afterAll(() => forwardProcess?.stop());

  testWithTerminal("starts the shell on a terminal, with the session's cwd and env", async () => {
    const { sendKeys, waitForOutput, waitForExit } = await openShell(agent);
    sendKeys('test -t 0 && echo "$(basename "$PWD") $CONFIGURED $TERM"\r');
    await waitForOutput(/workspace made-up-value xterm\r/);
    sendKeys("exit\r");
    expect(await waitForExit()).toEqual([0, null]);
  });

  testWithTerminal("exits with the shell's exit code", async () => {
    const { sendKeys, waitForExit } = await openShell(agent);
    sendKeys("exit 7\r");
    expect(await waitForExit()).toEqual([7, null]);
  });

  testWithTerminal("passes Ctrl-C and Ctrl-D to the sandbox's terminal", async () => {
    const { sendKeys, waitForOutput, waitForExit } = await openShell(agent);
    sendKeys("sh -c 'echo $((6 * 7)); exec sleep 600'\r");
    await waitForOutput(/42\r/);
    sendKeys(CTRL_C);
    await waitForOutput(/\^C.*[$#] /s);
    sendKeys('echo "code $?"\r');
    await waitForOutput(/code 130.*[$#] /s);
    sendKeys(CTRL_D);
    expect(await waitForExit()).toEqual([0, null]);
  });

  testWithTerminal("resizes the sandbox's terminal when the local terminal is resized", async () => {
    const { sendKeys, waitForOutput, waitForExit } = await openShell(agent);
    sendKeys('until stty size | grep "41 123"; do stty size; sleep 0.1; done; exit\r');
    await waitForOutput(/30 100\r/);
    const [localTerminalPath] = await waitForOutput(/\/dev\/pts\/\d+/);
    await runOrThrow("stty", ["-F", localTerminalPath, "rows", "41", "columns", "123"]);
    expect(await waitForExit()).toEqual([0, null]);
  });

  testWithTerminal("kills the shell and its command when the local terminal closes", async () => {
    const { sendKeys, waitForOutput, terminalProcess } = await openShell(agent);
    const sleepCommand = buildUniqueSleepCommand();
    sendKeys(`echo "pid $$"; ${sleepCommand}\r`);
    const [, shellPid] = await waitForOutput(/pid (\d+)/);
    await waitUntil("the command is running", () => agent.countProcesses(sleepCommand));
    terminalProcess.kill("SIGKILL");
    await waitUntil(
      "the shell has exited",
      async () => !(await agent.runShell(`ps -o stat= -p ${shellPid} | grep -v Z || true`)),
    );
    await waitUntil("the command has exited", async () => (await agent.countProcesses(sleepCommand)) === 0);
  });

  test.concurrent("forwards 6 concurrent HTTP connections, as a browser opens", async () => {
    const paths = ["/a", "/b", "/c", "/d", "/e", "/f"];
    const fetchBody = async (path: string) => (await fetch(`http://127.0.0.1:${localPorts.http}${path}`)).text();
    expect(await Promise.all(paths.map(fetchBody))).toEqual(paths);
  });

  test.concurrent("forwards a WebSocket", async () => {
    const socket = new WebSocket(`ws://127.0.0.1:${localPorts.http}`);
    await once(socket, "open");
    socket.send("ping");
    expect(`${(await once(socket, "message"))[0]}`).toBe("ping");
    socket.terminate();
  });

  test.concurrent("rejects a tunnel with port_closed if nothing listens on the port", async () => {
    const client = new Berth({ url: berth.url, apiKey: berth.apiKey });
    await expect(client.openTunnel(agent.id, await findFreePort())).rejects.toMatchObject({ code: "port_closed" });
  });

  test.concurrent("forwards the response after the client half-closes the connection", async () => {
    const bytes = randomBytes(8 << 20);
    expect(await text(connectHalfOpen(localPorts.digest).end(bytes))).toBe(hash("sha256", bytes));
  });

  test.concurrent("forwards 24 MiB in both directions concurrently", async () => {
    const bytes = randomBytes(24 << 20);
    const echoedBytes = await buffer(connectHalfOpen(localPorts.echo).end(bytes));
    expect([echoedBytes.length, echoedBytes.equals(bytes)]).toEqual([bytes.length, true]);
  });
});
