/** `berth up` with a devcontainer.json. */
import { randomBytes } from "node:crypto";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { runDocker } from "../../support/docker.ts";
import { createFile, createFileTree } from "../../support/file-tree.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { runOrThrow } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";
import { runUp, type UpResult } from "./run-up.ts";

const IMAGE = `berth-test-devcontainer:${randomBytes(6).toString("hex")}`;
const SECRET = "made-up-token";

let berth: Installation;
let successfulUp: UpResult;
let failedUp: UpResult;

const formatVariable = (expression: string) => `\${${expression}}`;

/** Builds a command that completes only if the command that creates `otherFile` runs concurrently. */
const buildRendezvousCommand = (ownFile: string, otherFile: string) =>
  `touch /tmp/${ownFile}; until [ -e /tmp/${otherFile} ]; do sleep 0.05; done`;

async function buildLabeledImage(): Promise<void> {
  const label = [
    { id: "a-feature", onCreateCommand: "echo image >> order", containerEnv: { FROM_LABEL: "label", BOTH: "label" } },
    { remoteUser: "agent", customizations: {} },
  ];
  const Dockerfile = `FROM ${LAB.userImage}
USER root
RUN echo 'export FROM_RC=rc REMOTE=rc PATH=/from/rc:$PATH' >> /home/agent/.bashrc
RUN mkdir -p /src/bin && touch /src/lib.rs
ENV PATH=/from/image:$PATH`;
  const context = createFileTree(berth.rootDir, { Dockerfile });
  await runDocker(["build", "-q", "-t", IMAGE, "--label", `devcontainer.metadata=${JSON.stringify(label)}`, context]);
}

/** Starts a git project that uses the labeled image, variables, and every form of lifecycle hook. */
async function startSuccessfulProject(): Promise<UpResult> {
  await buildLabeledImage();
  const devContainer = {
    image: IMAGE,
    features: {},
    customizations: { vscode: {} },
    workspaceMount: `source=${formatVariable("localWorkspaceFolder")},target=/src`,
    containerEnv: { BOTH: "file" },
    remoteEnv: { REMOTE: `${formatVariable("containerEnv:FROM_LABEL")}+` },
    onCreateCommand: "false; echo create >> order",
    updateContentCommand: ["./bin/append", "$HOME; it's"],
    postCreateCommand: {
      one: buildRendezvousCommand("one", "two"),
      two: ["sh", "-c", buildRendezvousCommand("two", "one")],
      empty: "",
    },
    postStartCommand: `echo ${formatVariable("localEnv:MY_TOKEN")} in $PWD; echo start >> order`,
    postAttachCommand: "echo attached; sleep 600",
  };
  const root = createFileTree(berth.rootDir, {
    ".devcontainer/devcontainer.json": `\uFEFF// a comment\r\n${JSON.stringify(devContainer)}`,
    ".gitignore": ".env\norder\n",
    ".env": "made-up",
    "bin/append*": '#!/bin/sh\necho "$1" >> order\n',
    // It starts like a shebang, but must not become executable.
    "lib.rs": "#![no_std]\n",
    "hosts.txt": Array.from({ length: 1500 }, (_, index) => `https://host${index}.test/`).join("\n"),
  });
  symlinkSync("bin/append", join(root, "link"));
  const gitScript = `git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a
git remote add origin https://me:made-up@git.test/r`;
  await runOrThrow("sh", ["-ec", `cd "$0"; ${gitScript}`, root]);
  return runUp(berth, [root], { MY_TOKEN: SECRET });
}

/** Starts a project in which one of two parallel commands fails. Its image has no bash. */
function startFailingProject(): Promise<UpResult> {
  const devContainer = {
    image: LAB.busyboxImage,
    hostRequirements: { storage: "32gb" },
    postCreateCommand: { bad: "touch bad; exit 5", slow: "until [ -e bad ]; do sleep 0.05; done; echo finished" },
    postStartCommand: "true",
  };
  return runUp(berth, [createFile(berth.rootDir, ".devcontainer.json", JSON.stringify(devContainer))]);
}

beforeAll(async () => {
  berth = await Installation.start();
  [successfulUp, failedUp] = await Promise.all([startSuccessfulProject(), startFailingProject()]);
});
afterAll(async () => {
  await berth.destroy();
  await runDocker(["rmi", "-f", IMAGE]);
});

describe("a dev container", () => {
  const runShell = (command: string) => berth.runShell(successfulUp.session, command);

  test("becomes ready", () => {
    expect(successfulUp).toMatchObject({ code: 0, session: { phase: "ready", error: null } });
  });

  test("prints a note about the ignored properties", () => {
    expect(successfulUp.progress).toContain("Ignored editor-only properties: customizations.\n");
  });

  test("runs the image's hooks and then the file's, in lifecycle order", async () => {
    expect(await runShell("cat order")).toBe("image\ncreate\n$HOME; it's\nstart");
  });

  test("runs postAttachCommand in the background", async () => {
    const log = await waitUntil("postAttachCommand prints", () =>
      berth.getStepLog(successfulUp.session, "postAttachCommand"),
    );
    expect(log).toBe("attached\n");
  });

  test.each([
    ["runs commands as the label's remoteUser", "id -un", "agent"],
    ["runs commands in the target of workspaceMount", "pwd", "/src"],
    ["sets the label's containerEnv", "echo $FROM_LABEL", "label"],
    ["prefers the file's containerEnv to the label's", "echo $BOTH", "file"],
    ["exports the variables of the user's shell", "echo $FROM_RC", "rc"],
    ["prefers remoteEnv to the variables of the user's shell", "echo $REMOTE", "label+"],
    ["gives the user the whole project directory", "find /src ! -user agent -o ! -group $(id -g)", ""],
    ["uploads a clean work tree without ignored files", "git status --porcelain --ignored", "!! order"],
    ["uploads a symlink as a symlink", "readlink link", "bin/append"],
    ["removes the credentials from a remote's URL", "git remote get-url origin", "https://git.test/r"],
  ])("%s", async (_, command, expectedOutput) => {
    expect(await runShell(command)).toBe(expectedOutput);
  });

  test("keeps the image's PATH after the directories that the user's shell prepends", async () => {
    expect(await runShell("echo $PATH")).toMatch(/^\/from\/rc:.*\/from\/image:/);
  });

  test("masks a local variable's value in a hook's log", async () => {
    const log = await berth.getStepLog(successfulUp.session, "postStartCommand");
    expect(log).toMatch(/^.+ in \/src\n$/);
    expect(log).not.toContain(SECRET);
  });

  test("terminates the session that inspected the image", async () => {
    const { id, sandbox } = successfulUp.session;
    const { data: readySessions } = await berth.call("GET", "sessions?phase=ready&limit=100");
    const sessionsWithImage = readySessions.filter((session) => session.sandbox.image_digest === sandbox.image_digest);
    expect(sessionsWithImage).toMatchObject([{ id }]);
  });

  test("deletes the project's artifact", async () => {
    const [{ artifact_id }] = successfulUp.session.resources;
    expect(artifact_id).toEqual(expect.any(String));
    expect((await berth.request("GET", `artifacts/${artifact_id}`)).status).toBe(404);
  });
});

describe("a failed command in a hook's object form", () => {
  test("fails the session with its exit code", () => {
    expect(failedUp).toMatchObject({ code: 1, session: { error: { step_name: "postCreateCommand", exit_code: 5 } } });
  });

  test("lets the hook's other commands finish", () => {
    expect(failedUp.session.error.output.trim().split("\n").sort()).toEqual(["[bad exited with code 5]", "finished"]);
  });

  test("prevents later hooks from starting", () => {
    expect(failedUp.session.steps.find(({ name }) => name === "postStartCommand")).toMatchObject({ attempt: 0 });
  });
});
