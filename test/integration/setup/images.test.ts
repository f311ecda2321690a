/** `config.image`, `config.user` and `config.dockerfile_commands`. */
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildInlineFile, buildSessionRequest } from "../../support/session-requests.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

const IMAGE_CASES = [
  { name: "Debian as root", config: { image: LAB.image }, uid: 0 },
  { name: "Debian as UID 1000", config: { image: LAB.userImage }, uid: 1000 },
  { name: "busybox as root", config: { image: LAB.busyboxImage }, uid: 0 },
  { name: "busybox as a UID with no passwd entry", config: { image: LAB.busyboxImage, user: "4321" }, uid: 4321 },
];

describe.each(IMAGE_CASES)("on $name", ({ config, uid }) => {
  let session: Session;
  beforeAll(async () => {
    const steps = [
      'touch new data/sibling "$HOME/new"; echo appended >> data/in.txt; echo EXPORTED=yes >> "$BERTH_ENV"',
      { command: "touch /tmp/ready; sleep 600", background: true, ready_check: { command: "test -e /tmp/ready" } },
    ];
    const resources = [buildInlineFile("/workspace/data/in.txt", "mounted\n")];
    session = await berth.createReadySession(buildSessionRequest(steps, config, { resources }));
  });

  test.concurrent("reports the image's digest", async () => {
    expect(session.sandbox?.image_digest).toMatch(/^sha256:/);
  });

  test.concurrent("runs a command as the session's user in /workspace", async () => {
    expect(await berth.runShell(session, "id -u; pwd")).toBe(`${uid}\n/workspace`);
  });

  test.concurrent("passes a step's exported variable to a command", async () => {
    expect(await berth.runShell(session, 'echo "$EXPORTED"')).toBe("yes");
  });

  test.concurrent("lets a step append to a mounted file", async () => {
    expect((await berth.exec(session, "cat data/in.txt")).stdout).toBe("mounted\nappended\n");
  });

  test.concurrent("forwards a command's standard streams and exit code", async () => {
    const result = await berth.exec(session, "cat; echo error >&2; exit 3", { stdin: "input" });
    expect(result).toMatchObject({ exit_code: 3, stdout: "input", stderr: "error\n" });
  });
});

test.concurrent.each(IMAGE_CASES)("kills a timed-out step's process tree on $name", async ({ config }) => {
  const command = "sleep 601 & setsid sleep 602 & (sleep 603 &); echo started; sleep 604";
  const session = await berth.createSessionAndWait(buildSessionRequest([{ command, timeout_seconds: 2 }], config));
  expect(session.error).toMatchObject({
    code: "timed_out",
    step_id: "setup-0",
    output: expect.stringContaining("started"),
  });
  expect(await berth.runShell(session, "cat /proc/[0-9]*/cmdline | tr '\\0' ' '")).not.toMatch(/sleep 60\d/);
});

test.concurrent("stops a step at its first failed command on an image without bash", async () => {
  const { error } = await berth.createSessionAndWait(
    buildSessionRequest(["echo before; false; echo after"], { image: LAB.busyboxImage }),
  );
  expect(error).toMatchObject({ exit_code: 1, output: "before\n" });
});

test.concurrent("runs steps as a user that cannot write to HOME", async () => {
  const session = await berth.createReadySession(
    buildSessionRequest(["touch /tmp/ok"], { user: "1000", env: { HOME: "/root" } }),
  );
  expect(await berth.runShell(session, 'stat -c %u /tmp/ok; echo "$HOME"')).toBe("1000\n/root");
});

test.concurrent("fails with user_unavailable if the image does not have config.user", async () => {
  const { phase, error } = await berth.createSessionAndWait({ config: { user: "missinguser" } });
  expect({ phase, ...error }).toMatchObject({
    phase: "failed",
    code: "user_unavailable",
    message: expect.stringContaining("missinguser"),
  });
});

test.concurrent("fails with image_unavailable if config.image cannot be pulled", async () => {
  const image = `${new URL(berth.url).host}/absent:1`;
  const { error } = await berth.createSessionAndWait({ config: { image } });
  expect(error).toMatchObject({ code: "image_unavailable", step_id: "image", message: expect.stringContaining(image) });
});

test.concurrent("applies dockerfile_commands in order, with Dockerfile semantics", async () => {
  const dockerfile_commands = [
    'ENV TOOLS=/opt/tools NOTE="two words"\n# a comment\nENV PATH=$TOOLS:$PATH',
    "RUN useradd --create-home builder \\\n  && mkdir $TOOLS && ln -s /usr/bin/id $TOOLS/print-id",
    "USER builder",
    "WORKDIR /home/builder/app",
    'RUN ["touch", "$NOTE"]',
  ];
  const session = await berth.createReadySession(
    buildSessionRequest(['print-id -un; pwd; echo "$NOTE"; stat -c "%U %n" *'], { dockerfile_commands }),
  );
  expect(await berth.getStepLog(session, "setup-0")).toBe("builder\n/home/builder/app\ntwo words\nbuilder $NOTE\n");
});

test.concurrent("reports a failed RUN instruction with its index and output", async () => {
  const { error } = await berth.createSessionAndWait({
    config: { dockerfile_commands: ["ENV A=1", "RUN echo failed; exit 4"] },
  });
  expect(error).toMatchObject({ step_name: "dockerfile_commands[1]", exit_code: 4, output: "failed\n" });
});
