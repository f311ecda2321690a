/** `berth cp`, which copies files between the local machine and a sandbox. */
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { AgentClient } from "../../support/agent-client.ts";
import { Installation } from "../../support/installation.ts";
import type { ProcessResult } from "../../support/processes.ts";
import { createTar } from "../../support/tar-archives.ts";

let berth: Installation;
let agent: AgentClient;
beforeAll(async () => {
  berth = await Installation.start();
  agent = await AgentClient.createSession(berth);
});
afterAll(() => berth.destroy());

const SILENT_SUCCESS = { code: 0, stdout: "", stderr: "" };

const createLocalDirectory = () => mkdtempSync(join(berth.rootDir, "cp-"));
const formatRemotePath = (path) => `${agent.id}:${path}`;
const runCopy = (source, target) => berth.runCli(["cp", source, target]);

test.concurrent("preserves a file's content and executable bit in a round trip", async () => {
  const directory = createLocalDirectory();
  writeFileSync(`${directory}/tool`, "#!/bin/sh\necho ran", { mode: 0o755 });
  expect(await runCopy(`${directory}/tool`, formatRemotePath("/tmp"))).toEqual(SILENT_SUCCESS);
  expect(await agent.runShell("/tmp/tool")).toBe("ran");
  expect(await runCopy(formatRemotePath("/tmp/tool"), `${directory}/renamed`)).toEqual(SILENT_SUCCESS);
  expect(readFileSync(`${directory}/renamed`, "utf8")).toBe("#!/bin/sh\necho ran");
  expect(statSync(`${directory}/renamed`).mode & 0o100).toBe(0o100);
});

test.concurrent("preserves a directory's symlinks, dotfiles and empty subdirectories in a round trip", async () => {
  const [source, target] = [createLocalDirectory(), createLocalDirectory()];
  mkdirSync(`${source}/empty`);
  writeFileSync(`${source}/.hidden`, "content");
  symlinkSync(".hidden", `${source}/link`);
  expect(await runCopy(source, formatRemotePath("tree"))).toEqual(SILENT_SUCCESS);
  expect(await runCopy(formatRemotePath("tree"), target)).toEqual(SILENT_SUCCESS);
  expect(readdirSync(`${target}/tree`)).toEqual([".hidden", "empty", "link"]);
  expect(readlinkSync(`${target}/tree/link`)).toBe(".hidden");
  expect(readFileSync(`${target}/tree/link`, "utf8")).toBe("content");
});

test.concurrent("preserves a symlink whose target is outside the directory, as in a virtualenv", async () => {
  const directory = createLocalDirectory();
  await agent.runShell("mkdir venv; ln -s /usr/bin/python3 venv/python");
  expect(await runCopy(formatRemotePath("venv"), directory)).toEqual(SILENT_SUCCESS);
  expect(readlinkSync(`${directory}/venv/python`)).toBe("/usr/bin/python3");
});

test.concurrent.each([
  { cause: "a missing remote source", source: "SESSION:absent", target: "DIR/old", code: 1, text: "/workspace/absent" },
  { cause: "a missing local source", source: "DIR/absent", target: "SESSION:", code: 1, text: "DIR/absent" },
  { cause: "a missing parent", source: "SESSION:/etc/passwd", target: "DIR/no/file", code: 1, text: "DIR/no" },
  { cause: "two local paths", source: "DIR/old", target: "DIR/new", code: 2, text: "SESSION:PATH" },
])("reports $cause without modifying local files", async ({ source, target, code, text }) => {
  const directory = createLocalDirectory();
  writeFileSync(`${directory}/old`, "old");
  const expandPath = (path) => path.replace(/^SESSION/, agent.id).replace(/^DIR/, directory);
  expect(await runCopy(expandPath(source), expandPath(target))).toMatchObject({
    code,
    stderr: expect.stringContaining(text.replace(/^DIR/, directory)),
  });
  expect(readdirSync(directory)).toEqual(["old"]);
  expect(readFileSync(`${directory}/old`, "utf8")).toBe("old");
});

describe("when the sandbox sends an unsafe archive", () => {
  let directory: string;
  let result: ProcessResult;

  beforeAll(async () => {
    const session = await AgentClient.createSession(berth);
    directory = createLocalDirectory();
    writeFileSync(`${directory}/sibling`, "unchanged");
    const content = "changed";
    const archive = await createTar([
      { name: "../up", content },
      { name: `${directory}/absolute`, content },
      { name: "out", type: "symlink", linkname: directory },
      { name: "out/through", content },
      { name: "parent", type: "symlink", linkname: ".." },
      { name: "parent/sibling", content },
      { name: "hard", type: "link", linkname: "../sibling" },
      { name: "hard", content },
      { name: "set-id", content, mode: 0o6755 },
    ]);
    await session.writeFile("/tmp/unsafe.tar", archive);
    await session.writeFile("/usr/local/bin/tar", "#!/bin/sh\ncat /tmp/unsafe.tar", { mode: "755" });
    result = await runCopy(`${session.id}:/workspace`, `${directory}/target`);
  });

  test("fails and names the unsafe path", () => {
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("..") });
  });

  test("writes nothing outside the target", () => {
    expect(readdirSync(directory)).toEqual(["sibling", "target"]);
    expect(readFileSync(`${directory}/sibling`, "utf8")).toBe("unchanged");
  });

  test("clears the setuid and setgid bits", () => {
    expect(statSync(`${directory}/target/set-id`).mode & 0o7100).toBe(0o100);
  });
});
