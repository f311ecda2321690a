/** Execution of `setup_commands` and `post_create_command`. */
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildInlineFile, buildSessionRequest, findStep } from "../../support/session-requests.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

test.concurrent("fails a step if a command in the middle of a pipeline fails", async () => {
  const session = await berth.createSessionAndWait(buildSessionRequest(["echo before; false | cat; echo after"]));
  expect(session.error).toMatchObject({ exit_code: 1, output: "before\n" });
  expect(await berth.getStepLog(session, "setup-0")).toBe("before\n");
});

test.concurrent("runs setup_commands and then post_create_command in sequence before the session is ready", async () => {
  const steps = ["sleep 2; echo one > /tmp/order", "echo two >> /tmp/order"];
  const session = await berth.createReadySession(
    buildSessionRequest(steps, {}, { post_create_command: "echo three >> /tmp/order" }),
  );
  expect(await berth.runShell(session, "cat /tmp/order")).toBe("one\ntwo\nthree");
  const timestamps = session.steps.flatMap((step) => [step.started_at, step.ended_at]);
  expect(timestamps).not.toContain(null);
  expect(timestamps).toEqual(timestamps.toSorted());
});

test.concurrent("runs a step with an empty stdin", async () => {
  const session = await berth.createReadySession(buildSessionRequest(["read line || echo no input"]));
  expect(await berth.getStepLog(session, "setup-0")).toBe("no input\n");
});

test.concurrent("finishes a step while its background process keeps running", async () => {
  const session = await berth.createReadySession(buildSessionRequest(["sleep 600 & echo done"]));
  expect(await berth.getStepLog(session, "setup-0")).toBe("done\n");
  expect(await berth.runShell(session, "pgrep -cfx 'sleep 600'")).toBe("1");
});

test.concurrent("applies a step's cwd, user and env to that step only", async () => {
  const command = 'echo "$PWD $(id -un) $HOME $SHARED $STEP_ONLY"';
  const stepWithOverrides = { command, cwd: "../tmp", user: "agent", env: { SHARED: "step", STEP_ONLY: "set" } };
  const config = { image: LAB.userImage, user: "root", cwd: "/srv", env: { SHARED: "session" } };
  const session = await berth.createReadySession(buildSessionRequest([stepWithOverrides, command], config));
  expect(await berth.getStepLog(session, "setup-0")).toBe("/tmp agent /home/agent step set\n");
  expect(await berth.getStepLog(session, "setup-1")).toBe("/srv root /root session \n");
});

test.concurrent("passes env values to a step unchanged", async () => {
  const env = {
    SPECIAL_CHARACTERS: `'"$(id) \`id\` \\n %s\n\tnaïve ☃\n`,
    EMPTY: "",
    LONG: "x".repeat(100_000),
    // Berth's sandbox scripts use the prefix `b_` for their own variables.
    b_dir: "/nowhere",
  };
  const command = "python3 -c 'import json, os; print(json.dumps(dict(os.environ)))' > env.json";
  const session = await berth.createReadySession(buildSessionRequest([command], { env }));
  expect(JSON.parse(await berth.runShell(session, "cat env.json"))).toMatchObject(env);
});

test.concurrent("fails a step that writes a line other than NAME=value to $BERTH_ENV", async () => {
  const { error } = await berth.createSessionAndWait(
    buildSessionRequest(['echo A=1 >> "$BERTH_ENV"; echo "not a pair" >> "$BERTH_ENV"']),
  );
  expect(error).toMatchObject({
    code: "invalid_export",
    step_id: "setup-0",
    message: expect.stringContaining("line 2"),
  });
});

test.concurrent("retries a step until it succeeds or exhausts its retries", async () => {
  const buildFlakyCommand = (firstPassingAttempt: number, counterFile: string) =>
    `echo x >> ${counterFile}; test "$(wc -l < ${counterFile})" -ge ${firstPassingAttempt}`;
  const session = await berth.createSessionAndWait(
    buildSessionRequest([
      { command: buildFlakyCommand(2, "a"), retries: 3 },
      { command: buildFlakyCommand(3, "b"), retries: 1 },
    ]),
  );
  expect(findStep(session, "setup-0")).toMatchObject({ state: "succeeded", attempt: 2 });
  expect(findStep(session, "setup-1")).toMatchObject({ state: "failed", attempt: 2 });
  expect(await berth.runShell(session, "cat a b | wc -l")).toBe("4");
});

test.concurrent("fails a step whose cwd does not exist", async () => {
  const { error } = await berth.createSessionAndWait(buildSessionRequest([{ command: "true", cwd: "absent" }]));
  expect(error).toMatchObject({ step_id: "setup-0", output: expect.stringContaining("/workspace/absent") });
});

describe("when a step fails", () => {
  let session: Session;
  beforeAll(async () => {
    session = await berth.createSessionAndWait(
      buildSessionRequest([{ name: "migrate", command: "seq 5000; echo no table >&2; exit 7" }, "touch /tmp/later"]),
    );
  });

  test("fails the session", () => {
    expect(session).toMatchObject({ phase: "failed", status: "terminated" });
  });

  test("reports the step and its exit code in the session's error", () => {
    expect(session.error).toMatchObject({
      code: "command_failed",
      step_id: "setup-0",
      step_name: "migrate",
      exit_code: 7,
      message: expect.stringMatching(/migrate.*7/),
    });
  });

  test("includes the output tail in the session's error", () => {
    expect(session.error?.output).toMatch(/\n5000\nno table\n$/);
  });

  test("marks the step as failed", () => {
    expect(findStep(session, "setup-0")).toMatchObject({ state: "failed", exit_code: 7, attempt: 1 });
  });

  test("runs no later step", async () => {
    expect(findStep(session, "setup-1")).toMatchObject({ state: "pending", attempt: 0, started_at: null });
    expect(await berth.runShell(session, "ls /tmp/later || echo absent")).toBe("absent");
  });
});

describe("exports in $BERTH_ENV and $BERTH_PATH", () => {
  const EXPECTED_OUTPUT = "a b=$c|one\ntwo\n";
  let session: Session;
  beforeAll(async () => {
    const exportCommand = `mkdir tools; printf '#!/bin/sh\\necho "$GREETING|$NOTE"\\n' > tools/greet; chmod +x tools/greet
      echo "$PWD/tools" >> "$BERTH_PATH"
      printf '%s\\n' 'GREETING=a b=$c' 'NOTE<<END' one two END >> "$BERTH_ENV"`;
    session = await berth.createReadySession(
      buildSessionRequest([exportCommand, { command: "greet", user: "nobody" }], { env: { GREETING: "old" } }),
    );
  });

  test("apply to a later step that runs as another user", async () => {
    expect(await berth.getStepLog(session, "setup-1")).toBe(EXPECTED_OUTPUT);
  });

  test("apply to a process that runs without a shell", async () => {
    expect((await berth.exec(session, "greet", { args: [] })).stdout).toBe(EXPECTED_OUTPUT);
  });
});

describe("with CRLF line endings", () => {
  const SCRIPT = "#!/bin/sh\r\necho hello\r\n";
  let session: Session;
  beforeAll(async () => {
    const resources = [buildInlineFile("/workspace/setup.sh", SCRIPT, { mode: "0755" })];
    session = await berth.createSessionAndWait(
      buildSessionRequest(["\uFEFFcd /tmp\r\npwd\r\n", "./setup.sh"], { resources }),
    );
  });

  test("runs an inline script", async () => {
    expect(await berth.getStepLog(session, "setup-0")).toBe("/tmp\n");
  });

  test("does not convert a mounted script", async () => {
    expect((await berth.exec(session, "cat setup.sh")).stdout).toBe(SCRIPT);
  });

  test("reports the line endings as the cause when a mounted script fails", () => {
    expect(session.error).toMatchObject({ step_id: "setup-1", message: expect.stringContaining("setup.sh has CRLF") });
  });
});
