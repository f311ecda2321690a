/** The output and exit codes of the session commands and of `berth doctor`. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Daemon } from "../../support/daemon.ts";
import { createFile } from "../../support/file-tree.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { CLI_PATH, type EnvOverrides, type ProcessResult } from "../../support/processes.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;
/** The result of `berth up` for a session that stays ready, and which the tests share. */
let upResult: ProcessResult;
let id: string;

const writeSessionFile = (body: object) => createFile(berth.rootDir, "session.json", JSON.stringify(body, null, 2));
const getStdout = async (...args: string[]) => (await berth.runCli(args)).stdout;

beforeAll(async () => {
  berth = await Installation.start();
  const body = buildSessionRequest([{ name: "greet", command: "echo hello" }], {}, { title: "my title" });
  upResult = await berth.runCli(["up", writeSessionFile(body)]);
  [id] = /sesn_\w+/.exec(upResult.stdout);
});
afterAll(() => berth.destroy());

describe("up", () => {
  test("prints a line for each step change in a pipe", () => {
    const stdout = expect.stringMatching(/▶ greet\n✓ greet .* is ready after/s);
    expect(upResult).toEqual({ code: 0, stdout, stderr: "" });
  });

  test("reports the line of a field that the server rejects", async () => {
    const path = writeSessionFile({ title: "invalid", environment_id: "env_absent" });
    expect(await berth.runCli(["up", path])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`${path}:3: environment_id: `),
    });
  });

  describe("when a step fails", () => {
    let result: ProcessResult;

    beforeAll(async () => {
      const steps = [{ name: "migrate", command: "printf 'no \\033[2Jtable\\n'; exit 7" }];
      result = await berth.runCli(["up", writeSessionFile(buildSessionRequest(steps))]);
    });

    test("exits with 1 and prints the step's name, exit code and output", () => {
      const stdout = expect.stringMatching(/✗ migrate.* is failed\n.*migrate.*code 7\n +\| no .*table\n/s);
      expect(result).toMatchObject({ code: 1, stdout });
    });

    test("removes escape sequences from the output", () => {
      expect(result.stdout).toContain("| no table\n");
      expect(result.stdout).not.toContain("\x1b");
    });
  });

  describe("on a terminal, interrupted by Ctrl-C", () => {
    let gate: ReturnType<typeof createGate>;
    let output = "";
    let exitCode: number;

    beforeAll(async () => {
      gate = createGate(berth, "terminal");
      const steps = [
        { name: "slow", command: `echo $((6 * 7)) so far; ${gate.waitCommand}` },
        { name: "later", command: "true" },
      ];
      const path = writeSessionFile(buildSessionRequest(steps, {}, { resources: [berth.hostMount] }));
      const env = { NODE: process.execPath, CLI: CLI_PATH, FILE: path, TERM: "xterm", NO_COLOR: "1", SHELL: "/bin/sh" };
      // util-linux's `script` runs the command on a pseudo-terminal of size 0, and forwards its own stdin to it.
      const terminal = spawn("script", ["-qefc", 'exec "$NODE" "$CLI" up "$FILE"', "/dev/null"], {
        env: { ...process.env, ...berth.env, ...env },
      });
      terminal.stdout.setEncoding("utf8").on("data", (text) => (output += text));
      await waitUntil("the step's output is displayed", () => output.includes("42 so far"));
      terminal.stdin.write("\x03");
      [exitCode] = await once(terminal, "close");
    });

    test("displays the running step, its log tail and the pending steps", () => {
      expect(output).toMatch(/▶ slow \(.*\)\r\n {2}│ 42 so far\r\n○ later/);
    });

    test("exits with 130", () => {
      expect(exitCode).toBe(130);
    });

    test("leaves the session running, so that wait can follow it", async () => {
      const [, sessionId] = /(sesn_\w+) continues in the background/.exec(output);
      gate.open();
      expect(await berth.runCli(["wait", sessionId])).toMatchObject({
        code: 0,
        stdout: expect.stringMatching(/✓ slow.*✓ later.*is ready/s),
      });
    });
  });
});

test.concurrent("ls lists a session's phase and title", async () => {
  expect(await getStdout("ls")).toMatch(new RegExp(`${id} +ready .* my title`));
});

test.concurrent("get --json prints the API's session object", async () => {
  // A separate session, because the other tests change the shared session's last activity.
  const session = await berth.createSession({ config: {} });
  await berth.call("DELETE", `sessions/${session.id}`);
  expect(JSON.parse(await getStdout("get", "--json", session.id))).toEqual(await berth.getSession(session));
});

test.concurrent("logs prints each step's log under its name", async () => {
  expect(await getStdout("logs", id)).toContain("==> greet\nhello\n");
});

test.concurrent("logs --follow streams a step's log until the step ends", async () => {
  const gate = createGate(berth, "follow");
  const steps = [`echo one; ${gate.waitCommand}; echo two`];
  const session = await berth.createSession(buildSessionRequest(steps, {}, { resources: [berth.hostMount] }));
  const argv = [process.execPath, CLI_PATH, "logs", "--follow", session.id, "setup-0"];
  const command = await new Daemon(argv, berth.env, (output) => output === "one\n").start();
  gate.open();
  await waitUntil("the command exits", () => !command.isRunning && command.output.endsWith("two\n"));
  expect({ code: await command.stop(), output: command.output }).toEqual({ code: 0, output: "one\ntwo\n" });
});

test.concurrent("rm continues after an unknown session, and then exits with 1", async () => {
  const session = await berth.createSession({ config: {} });
  expect(await berth.runCli(["rm", "sesn_absent", session.id])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("sesn_absent"),
  });
  expect((await berth.getSession(session)).phase).toBe("terminated");
});

describe("a session that rm has terminated", () => {
  let removedId: string;
  let rmResult: ProcessResult;

  beforeAll(async () => {
    removedId = (await berth.createSession({ config: {} })).id;
    rmResult = await berth.runCli(["rm", removedId]);
  });

  test("has its ID printed", () => {
    expect(rmResult).toEqual({ code: 0, stdout: `${removedId}\n`, stderr: "" });
  });

  test.concurrent("is omitted by ls", async () => {
    const stdout = await getStdout("ls");
    expect(stdout).toContain(id);
    expect(stdout).not.toContain(removedId);
  });

  test.concurrent("is listed by ls --all", async () => {
    const sessions = JSON.parse(await getStdout("ls", "--all", "--json"));
    expect(sessions).toContainEqual(expect.objectContaining({ id: removedId, phase: "terminated" }));
  });
});

describe("exec", () => {
  test.concurrent("returns a script's stdout, stderr and exit code", async () => {
    const result = await berth.runCli(["exec", id, "echo $PWD; echo err >&2; exit 9"]);
    expect(result).toEqual({ code: 9, stdout: "/workspace\n", stderr: "err\n" });
  });

  test.concurrent("passes the arguments after -- without a shell", async () => {
    const result = await berth.runCli(["exec", id, "--", "echo", "-n", "$PWD"]);
    expect(result).toEqual({ code: 0, stdout: "$PWD", stderr: "" });
  });

  test.concurrent("treats a single argument after -- as a program name", async () => {
    await berth.runShell({ id }, "printf '#!/bin/sh\\necho ran' > 'my tool'; chmod +x 'my tool'");
    expect(await berth.runCli(["exec", id, "--", "./my tool"])).toEqual({ code: 0, stdout: "ran\n", stderr: "" });
  });

  test.concurrent("exits with 124 after --timeout", async () => {
    const result = await berth.runCli(["exec", "--timeout", "1", id, "sleep 600"]);
    expect(result).toEqual({ code: 124, stdout: "", stderr: "berth: the command timed out\n" });
  });

  test.concurrent("copies a local variable with --env NAME", async () => {
    const result = await berth.runCli(["exec", "--env", "WORD", id, "echo $WORD"], { WORD: "local" });
    expect(result).toEqual({ code: 0, stdout: "local\n", stderr: "" });
  });

  test.concurrent("kills a command whose output it is streaming on Ctrl-C", async () => {
    const argv = [process.execPath, CLI_PATH, "exec", id, "sleep 601 & echo started; wait"];
    const command = await new Daemon(argv, berth.env, (output) => output === "started\n").start();
    expect(await command.stop("SIGINT")).toBe(130);
    expect(await berth.exec({ id }, "pgrep -fx 'sleep 601'")).toMatchObject({ exit_code: 1 });
  });
});

describe("doctor", () => {
  /** Returns the exit code, and the name and remediation of each failed check. */
  async function runDoctor(env: EnvOverrides) {
    const { code, stdout } = await berth.runCli(["doctor", "--json"], env);
    const failedChecks = JSON.parse(stdout).checks.filter(({ ok }) => !ok);
    return { code, failures: failedChecks.map(({ name, cure }) => `${name}: ${cure}`) };
  }

  test.concurrent("passes on a working installation", async () => {
    expect(await runDoctor({})).toEqual({ code: 0, failures: [] });
  });

  test.concurrent("reports an invalid API key", async () => {
    expect(await runDoctor({ BERTH_API_KEY: "made-up-key" })).toEqual({
      code: 1,
      failures: [expect.stringMatching(/^API key: Set BERTH_API_KEY/)],
    });
  });

  test.concurrent("reports the missing prerequisites of berth dev if no API is running", async () => {
    const env = {
      BERTH_PORT: String(await findFreePort()),
      BERTH_GATEWAY_IMAGE: "berth-gateway:absent",
      TEMPORAL_ADDRESS: "",
      PATH: berth.rootDir,
      XDG_CACHE_HOME: berth.rootDir,
    };
    expect(await runDoctor(env)).toEqual({
      code: 1,
      failures: [
        expect.stringMatching(/^Temporal's CLI: Run berth setup/),
        expect.stringMatching(/^Gateway image: Run berth setup/),
        expect.stringMatching(/^API: Start berth dev/),
      ],
    });
  });
});

describe("a command", () => {
  test.concurrent.each([
    [1, "an unknown session", ["get", "sesn_absent"], {}, "There is no session sesn_absent."],
    [1, "an invalid API key", ["ls"], { BERTH_API_KEY: "made-up-key" }, "The API key is not valid."],
    [2, "a missing argument", ["get"], {}, "missing required argument"],
    [2, "an invalid setting", ["ls"], { BERTH_PORT: "http" }, "BERTH_PORT: must be a whole number"],
  ])("exits with %i for %s", async (code, _, args, env, expectedMessage) => {
    expect(await berth.runCli(args, env)).toEqual({
      code,
      stdout: "",
      stderr: expect.stringContaining(expectedMessage),
    });
  });

  test.concurrent("exits with 2 for an invalid file", async () => {
    const path = createFile(berth.rootDir, "session.yaml", "config:\n  imgae: debian\n");
    const stderr = `berth: ${path}:2: config.imgae: is not a known field (did you mean image?)\n`;
    expect(await berth.runCli(["validate", path])).toEqual({ code: 2, stdout: "", stderr });
  });

  test.concurrent("exits with 4 if the API is unreachable", async () => {
    const url = `http://127.0.0.1:${await findFreePort()}`;
    const stderr = expect.stringContaining(`Berth does not respond at ${url}`);
    expect(await berth.runCli(["ls"], { BERTH_URL: url })).toEqual({ code: 4, stdout: "", stderr });
  });

  test.concurrent("prints an error to stderr as JSON with --json", async () => {
    const { stderr, ...result } = await berth.runCli(["get", "--json", "sesn_absent"]);
    expect(result).toEqual({ code: 1, stdout: "" });
    expect(JSON.parse(stderr)).toMatchObject({ error: { code: "not_found" } });
  });
});
