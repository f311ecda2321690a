/** How `berth cp` copies a directory: links, modes, existing files, unreadable files and interrupted transfers. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { createFileTree } from "../../support/file-tree.ts";
import { Installation } from "../../support/installation.ts";
import { CLI_PATH, runOrThrow, runProcess } from "../../support/processes.ts";
import { startApiProxy } from "./api-proxy.ts";

const SUCCESS = { code: 0, stdout: "", stderr: "" };

/** Prints the path, type, mode and link count of each file, and the target of each symlink. */
const LIST_SCRIPT = String.raw`find . -type f -printf '%P file %m %n\n' -o -type l -printf '%P -> %l\n' | LC_ALL=C sort`;

/** Root bypasses file permissions, so it runs the CLI without the two capabilities that allow that. */
const COMMAND_PREFIX =
  process.getuid() === 0
    ? ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-dac_override,-dac_read_search"]
    : [];

/** A directory on this machine or in the sandbox. */
interface TestDirectory {
  path: string;
  cpArgument: string;
  /** Runs a shell script in the directory, and returns its trimmed stdout. */
  runScript(script: string): Promise<string>;
}

let berth: Installation;
let session: { id: string };

beforeAll(async () => {
  berth = await Installation.start();
  session = await berth.createReadySession({ config: { user: "1000:1000" } });
});
afterAll(() => berth.destroy());

function runCp(from: string, to: string, env = {}) {
  const [program, ...args] = [...COMMAND_PREFIX, process.execPath, CLI_PATH, "cp", from, to];
  return runProcess(program, args, { ...berth.env, ...env });
}

const buildScript = (directory: string, script: string) => `set -e; umask 022; cd '${directory}'; ${script}`;

/** Creates a local directory and runs `script` in it. */
async function createLocalDirectory(script = "") {
  const path = createFileTree(berth.rootDir);
  const runScript = (text: string) => runOrThrow("sh", ["-c", buildScript(path, text)]);
  await runScript(script);
  return { path, cpArgument: path, runScript };
}

/** Creates a directory in the sandbox and runs `script` in it. */
async function createRemoteDirectory(script = "") {
  const path = await berth.runShell(session, `cd "$(mktemp -d)"; pwd; ${buildScript(".", script)}`);
  const runScript = (text: string) => berth.runShell(session, buildScript(path, text));
  return { path, cpArgument: `${session.id}:${path}`, runScript };
}

/** Copies the contents of `source` into `target`. */
const copyContents = (source: TestDirectory, target: TestDirectory, env = {}) =>
  runCp(`${source.cpArgument}/.`, target.cpArgument, env);

const listFiles = async (directory: TestDirectory) => (await directory.runScript(LIST_SCRIPT)).split("\n");

describe.each([
  ["an upload", createLocalDirectory, createRemoteDirectory],
  ["a download", createRemoteDirectory, createLocalDirectory],
])("%s", (_, createSource, createTarget) => {
  const SOURCE_SCRIPT = `mkdir links hard existing
    ln -s ../hard/first links/relative; ln -s /usr/bin/env links/absolute; ln -s a/../absent links/dangling; ln -s .. links/parent
    echo linked > hard/first; ln hard/first hard/second
    touch set-id; chmod 6755 set-id
    echo new > existing/file; echo new > existing/was-symlink; ln -s file existing/was-file`;
  const TARGET_SCRIPT = `mkdir existing; cd existing
    echo 'old and longer' > file; echo old > was-file; echo unrelated > unrelated; ln -s unrelated was-symlink`;
  let target: TestDirectory;
  let files: string[];

  beforeAll(async () => {
    target = await createTarget(TARGET_SCRIPT);
    expect(await copyContents(await createSource(SOURCE_SCRIPT), target)).toEqual(SUCCESS);
    files = await listFiles(target);
  });

  test("keeps the target of each symlink", () => {
    expect(files.filter((line) => line.startsWith("links/"))).toEqual([
      "links/absolute -> /usr/bin/env",
      "links/dangling -> a/../absent",
      "links/parent -> ..",
      "links/relative -> ../hard/first",
    ]);
  });

  test("keeps hard links", async () => {
    expect(await target.runScript("test hard/first -ef hard/second; cat hard/second")).toBe("linked");
  });

  test("clears the setuid and setgid bits", () => {
    expect(files).toContain("set-id file 755 1");
  });

  test("replaces the content of an existing file", async () => {
    expect(await target.runScript("cat existing/file")).toBe("new");
  });

  test("replaces an existing file with a symlink", () => {
    expect(files).toContain("existing/was-file -> file");
  });

  test("replaces an existing symlink instead of writing through it", async () => {
    expect(await target.runScript("cat existing/was-symlink existing/unrelated")).toBe("new\nunrelated");
  });
});

describe("an upload", () => {
  test.concurrent("skips a FIFO", async () => {
    const target = await createRemoteDirectory();
    expect(await copyContents(await createLocalDirectory("mkfifo fifo; touch file"), target)).toEqual(SUCCESS);
    expect(await target.runScript("ls")).toBe("file");
  });

  test.concurrent.each([
    ["file", "echo data > unreadable"],
    ["directory", "mkdir unreadable"],
  ])("fails with the path of an unreadable %s", async (_, script) => {
    const source = await createLocalDirectory(`${script}; chmod 0 unreadable`);
    expect(await copyContents(source, await createRemoteDirectory())).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/EACCES.*unreadable/),
    });
  });

  test.concurrent("fails with the name of a directory that cannot be created", async () => {
    const source = await createLocalDirectory("mkdir locked; touch locked/file");
    expect(await runCp(`${source.path}/locked`, `${session.id}:/etc/`)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/locked.*Permission denied/),
    });
  });
});

describe("a download", () => {
  test.concurrent("keeps the mode of an existing file", async () => {
    const target = await createLocalDirectory("echo old > file; chmod 600 file");
    expect(await copyContents(await createRemoteDirectory("echo new > file"), target)).toEqual(SUCCESS);
    expect(await listFiles(target)).toEqual(["file file 600 1"]);
  });

  test.concurrent("does not change another hard link to a file that it replaces", async () => {
    const target = await createLocalDirectory("echo old > file; ln file other");
    expect(await copyContents(await createRemoteDirectory("echo new > file"), target)).toEqual(SUCCESS);
    expect(await target.runScript("cat file other")).toBe("new\nold");
  });

  test.concurrent("reports a FIFO and copies the other files", async () => {
    const target = await createLocalDirectory();
    const result = await copyContents(await createRemoteDirectory("mkfifo fifo; touch file"), target);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("FIFO") });
    expect(readdirSync(target.path)).toEqual(["file"]);
  });

  test.concurrent("reports a file that cannot be written and copies the other files", async () => {
    const source = await createRemoteDirectory("mkdir locked; touch locked/file other");
    const target = await createLocalDirectory("mkdir -m 555 locked");
    const result = await copyContents(source, target);
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/EACCES.*locked\/file/) });
    expect(await listFiles(target)).toEqual(["other file 644 1"]);
  });

  test.concurrent("fails if a file in the sandbox is unreadable", async () => {
    const source = await createRemoteDirectory("echo data | tee readable > unreadable; chmod 0 unreadable");
    const target = await createLocalDirectory();
    expect(await copyContents(source, target)).toEqual({ code: 1, stdout: "", stderr: "berth: aborted\n" });
    expect(existsSync(join(target.path, "unreadable"))).toBe(false);
  });

  /** Starts a proxy that aborts each download after `byteCount` bytes. */
  const startTruncatingProxy = (byteCount: number) =>
    startApiProxy(berth.url, async (incoming, upstream, outgoing) => {
      if (incoming.url.includes("format=list")) return void upstream.pipe(outgoing);
      const body = await buffer(upstream);
      outgoing.write(body.subarray(0, byteCount), () => outgoing.destroy());
    });

  // The archive has a header for the directory, a header for the file, 2048 bytes of data, and the end marker.
  test.concurrent.each([
    ["between two entries", 512],
    ["inside a header", 700],
    ["inside a file", 2000],
    ["after the end marker", 4096],
  ])("fails if the connection closes %s", async (_, byteCount) => {
    using proxy = await startTruncatingProxy(byteCount);
    const source = await createRemoteDirectory("head -c 2048 /dev/zero > file");
    const result = await copyContents(source, await createLocalDirectory(), { BERTH_URL: proxy.url });
    expect(result).toEqual({ code: 1, stdout: "", stderr: "berth: aborted\n" });
  });

  test.concurrent("of a single file leaves the target unchanged if the connection closes", async () => {
    using proxy = await startTruncatingProxy(1000);
    const source = await createRemoteDirectory("head -c 2048 /dev/zero > file");
    const target = await createLocalDirectory("echo old > file");
    const result = await runCp(`${source.cpArgument}/file`, target.path, { BERTH_URL: proxy.url });
    expect(result).toEqual({ code: 1, stdout: "", stderr: "berth: aborted\n" });
    expect(readdirSync(target.path)).toEqual(["file"]);
    expect(readFileSync(join(target.path, "file"), "utf8")).toBe("old\n");
  });
});
