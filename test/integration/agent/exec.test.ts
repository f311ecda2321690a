import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import { buildWaitForFileCommand } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";

let berth: Installation;
let session: Session;

beforeAll(async () => {
  berth = await Installation.start();
  session = await berth.createReadySession({ config: { env: { SHARED: "made-up-value", OWN: "session" } } });
});
afterAll(() => berth.destroy());

const runCommand = (command, extraFields = {}) => berth.exec(session, command, extraFields);

test.concurrent("kills a command and its children after timeout_seconds, and returns the partial output", async () => {
  const result = await runCommand("echo partial; sleep 611 & sleep 611", { timeout_seconds: 2 });
  expect(result).toMatchObject({ exit_code: 143, timed_out: true, stdout: "partial\n", stderr: "" });
  expect((await runCommand("pgrep -cfx 'sleep 611'")).stdout).toBe("0\n");
});

test.concurrent("lets a background child write output after the command has exited", async () => {
  const child = `${buildWaitForFileCommand("exited")}; seq 100000; touch printed`;
  expect((await runCommand(`(${child}) & echo started`)).exit_code).toBe(0);
  const result = await runCommand(`touch exited; ${buildWaitForFileCommand("printed")}`, { timeout_seconds: 60 });
  expect(result.exit_code).toBe(0);
});

test.concurrent("returns the exit code, stdout and stderr separately", async () => {
  expect(await runCommand("echo out; echo err > /dev/stderr; printf 'naïve ☃' > /dev/stdout; exit 3")).toEqual({
    exit_code: 3,
    stdout: "out\nnaïve ☃",
    stderr: "err\n",
    truncated: false,
    timed_out: false,
    oom_killed: false,
  });
});

test.concurrent.each([
  ["false; true", 0],
  ["exit 255", 255],
  ["no-such-program", 127],
  ["kill -9 $$", 137],
  ["kill 0", 143],
  ["sh -c 'kill -INT $$; exit 0'", 130],
  ["set -o pipefail; yes | head -c 0", 141],
])("reports that `%s` exits with code %d", async (command, exit_code) => {
  expect(await runCommand(command)).toMatchObject({ exit_code, timed_out: false, oom_killed: false });
});

test.concurrent("passes args without shell expansion", async () => {
  const args = ["$HOME", "a b", "", "'\"", "*", "--", "two\nlines"];
  const { stdout } = await runCommand("printf", { args: ["[%s]", ...args] });
  expect(stdout).toBe(args.map((arg) => `[${arg}]`).join(""));
});

test.concurrent("treats command as a program name if args is set", async () => {
  expect(await runCommand("echo hi", { args: [] })).toMatchObject({
    exit_code: 127,
    stderr: expect.stringContaining("echo hi: command not found"),
  });
});

test.concurrent("applies cwd and env to one command only", async () => {
  const command = 'echo "$PWD $SHARED $OWN"';
  const overrides = { cwd: "../tmp", env: { OWN: "command" } };
  expect((await runCommand(command, overrides)).stdout).toBe("/tmp made-up-value command\n");
  expect((await runCommand(command)).stdout).toBe("/workspace made-up-value session\n");
});

test.concurrent("returns exit code 126 if cwd does not exist", async () => {
  expect(await runCommand("true", { cwd: "/absent" })).toMatchObject({
    exit_code: 126,
    stderr: expect.stringContaining("/absent"),
  });
});

test.concurrent.each([
  ["special characters", "-n %s \\0 \0 ☃\r\n"],
  ["1 MB", "0123456789".repeat(100_000)],
])("passes stdin with %s unchanged", async (_, stdin) => {
  // A boolean comparison keeps 1 MB of text out of a failure message.
  expect((await runCommand("cat", { stdin })).stdout === stdin).toBe(true);
});

test.concurrent("provides empty stdin by default", async () => {
  expect(await runCommand("cat")).toMatchObject({ exit_code: 0, stdout: "" });
});

test.concurrent.each([
  ["keeps the tail of the output", "seq 3000000", 16, "2999999\n3000000\n", true],
  ["truncates at a character boundary", "printf ☃☃☃", 7, "☃☃", true],
  ["does not truncate output of exactly that size", "printf 1234", 4, "1234", false],
  ["discards all output if it is 0", "printf 1234", 0, "", true],
])("output_limit %s", async (_, command, output_limit, stdout, truncated) => {
  expect(await runCommand(command, { output_limit })).toMatchObject({ exit_code: 0, stdout, truncated });
});

test.concurrent("returns the matching result for each of 30 concurrent commands", async () => {
  const indexes = [...Array(30).keys()];
  const results = await Promise.all(indexes.map((index) => runCommand(`echo ${index}; exit ${index}`)));
  expect(results).toMatchObject(indexes.map((index) => ({ stdout: `${index}\n`, exit_code: index })));
});

test.concurrent("rejects a command in a stopped container with an error that contains no env values", async () => {
  const { id, sandbox } = await berth.createReadySession({ config: { env: { TOKEN: "made-up-token" } } });
  await runDocker(["kill", sandbox.id]);
  const request = { command: "true", env: { OWN: "made-up-value" } };
  const { status, body } = await berth.request("POST", `sessions/${id}/exec`, request);
  expect([status, body.error.details.error_code]).toEqual([409, "sandbox_not_running"]);
  expect(body.error.message).toContain("stopped");
  expect(JSON.stringify(body)).not.toContain("made-up");
});
