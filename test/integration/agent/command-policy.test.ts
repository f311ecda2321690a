/**
 * Tests the command policy of `examples/executor` end to end. `test/unit/command-policy/checker.test.ts` covers shell
 * syntax.
 */
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { Installation } from "../../support/installation.ts";

let berth: Installation;
let environment_id: string;
let agent: AgentClient;

beforeAll(async () => {
  berth = await Installation.start();
  environment_id = (await berth.runCli(["env", "apply", "examples/executor/environment.yaml"])).stdout.trim();
  agent = await (await AgentClient.createSession(berth, {}, { environment_id })).withToken();
});
afterAll(() => berth.destroy());

test.concurrent.each([
  ["python3 -c 'print(6 * 7)'", "42"],
  ["echo 'console.log(42)' > a.js && node a.js", "42"],
  ["seq 50 | grep 2 | sort -n | tail -1", "42"],
  ['set -e; export A=42; mkdir -p out; touch "out/$A"; for d in out; do find "$d" -type f; done', "out/42"],
])("allows `%s`", async (command, expectedOutput) => {
  expect(await agent.runShell(command)).toBe(expectedOutput);
});

test.concurrent.each([
  ...["rm", "rmdir", "unlink", "sudo", "su", "env", "printenv"].map((name) => [
    `ls | ${name} a`,
    `deny rule "${name}"`,
  ]),
  ["cat /proc/self/environ", 'deny rule "/proc/*/environ"'],
  ["python3 -m pip install lab-hello", 'deny rule "python3 -m pip"'],
  ...["pip", "npm", "apt-get", "curl"].map((name) => [`echo $(${name} a)`, `no allow rule covers "${name}"`]),
])("rejects a whole script that contains `%s`", async (command, expectedReason) => {
  for (const route of ["exec", "processes"]) {
    const summary = await summarizeResponse(agent.request("POST", route, { command: `touch ran; ${command}` }));
    expect(summary).toContain("403 command_denied");
    expect(summary).toContain(expectedReason);
  }
  expect((await agent.requestFileRead("ran")).status).toBe(404);
});

test.concurrent("gives an allowed command no network access", async () => {
  const command = `python3 -c 'import socket; socket.create_connection(("web.lab.test", 80), 5)'`;
  expect((await berth.exec(agent, command)).stderr).toContain("gaierror");
});

test.concurrent("gives an allowed command no write access to system directories", async () => {
  expect((await berth.exec(agent, "touch /usr/local/a")).stderr).toContain("Permission denied");
});

test.concurrent.each(["path=../proc/self/environ", "path=/proc/self&format=tar"])(
  "applies path rules to the file routes: %s",
  async (query) => {
    for (const method of ["GET", "PUT"]) {
      const summary = await summarizeResponse(agent.request(method, `files?${query}`));
      expect(summary).toMatch(/^403 command_denied: .*\/proc\/\*\/environ/);
    }
  },
);

test.concurrent("rejects a session that widens its environment's policy", async () => {
  const request = { environment_id, config: { command_policy: { allow: ["curl"] } } };
  expect(await summarizeResponse(berth.request("POST", "sessions", request))).toMatch(/^400 .*may only narrow/);
});

test.concurrent("enforces both the session's rules and its environment's", async () => {
  const session = await AgentClient.createSession(berth, { command_policy: { deny: ["node"] } }, { environment_id });
  for (const command of ["node", "rm", "curl"])
    expect(await summarizeResponse(session.request("POST", "exec", { command }))).toMatch(/^403 command_denied/);
});

test.concurrent("does not apply to setup steps", async () => {
  const session = await berth.createSessionAndWait({ environment_id, config: { setup_commands: ["touch a; rm a"] } });
  expect(session).toMatchObject({ phase: "ready", error: null });
});
