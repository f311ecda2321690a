/** Session and environment files on a server: local resources in `berth up`, and `berth env`. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import type { Environment } from "../../../client/client.ts";
import { createFile, createFileTree } from "../../support/file-tree.ts";
import { Installation } from "../../support/installation.ts";
import type { ProcessResult } from "../../support/processes.ts";
import { runUp, type UpResult } from "./run-up.ts";

/** Larger than the limit for files that are embedded in the request. */
const LARGE_FILE_BYTES = 300_000;

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

describe("up with local resources", () => {
  let up: UpResult;

  beforeAll(async () => {
    const resources = [
      { type: "file", source: "data", mount_path: "/data" },
      { type: "artifact", source: "app", mount_path: "/app" },
    ];
    const root = createFileTree(berth.rootDir, {
      "session.json": JSON.stringify({ config: {}, resources }),
      "data/empty": "",
      "data/deep/small": "small",
      "data/large tool*": "#!/bin/sh\necho ran\n".padEnd(LARGE_FILE_BYTES, "#"),
      "app/.gitignore": "*.log",
      "app/a.log": "",
      "app/main": "main",
    });
    up = await runUp(berth, [join(root, "session.json")]);
  });

  test("uploads only the large file and the artifact's two files", () => {
    expect(up.progress).toContain("Uploaded 3 files, 293.0 KiB\n");
  });

  test.each([
    ["mounts the files that are embedded in the request", "cat /data/empty /data/deep/small", "small"],
    ["mounts the whole of an uploaded file", "wc -c < '/data/large tool'", String(LARGE_FILE_BYTES)],
    ["keeps a file's execute bit", "'/data/large tool'", "ran"],
    ["mounts an artifact without its ignored files", "ls /app", "main"],
  ])("%s", async (_, command, expectedOutput) => {
    expect(await berth.runShell(up.session, command)).toBe(expectedOutput);
  });

  test("deletes the uploaded file", async () => {
    const { data: files } = await berth.call("GET", "files");
    expect(files.map(({ filename }) => filename)).not.toContain("large tool");
  });
});

describe("up with a directory that contains git repositories", () => {
  /** Returns the lines of the mounted files, without the padding. */
  async function readMountedLines(...flags: string[]): Promise<string[]> {
    const gitConfig = "url = https://me:made-up@git.test/r\n";
    const resources = [{ type: "file", source: "data", mount_path: "/data" }];
    const root = createFileTree(berth.rootDir, {
      "session.json": JSON.stringify({ config: {}, resources }),
      "data/config": "not git\n",
      "data/.git/config": gitConfig,
      "data/large/.git/config": gitConfig + "#\n".repeat(LARGE_FILE_BYTES / 2),
    });
    const { session } = await runUp(berth, [...flags, join(root, "session.json")]);
    return (await berth.runShell(session, "grep -rhv '#' /data | sort")).split("\n");
  }

  test.concurrent("removes the credentials from embedded and uploaded git configurations", async () => {
    expect(await readMountedLines()).toEqual(["not git", "url = https://git.test/r", "url = https://git.test/r"]);
  });

  test.concurrent("excludes the repositories with --no-git", async () => {
    expect(await readMountedLines("--no-git")).toEqual(["not git"]);
  });
});

describe("an environment that env apply has replaced", () => {
  let original: Environment;
  let replacement: Environment;

  const getUploadStatus = async () =>
    (await berth.request("GET", `files/${original.config.resources[0].file_id}`)).status;

  beforeAll(async () => {
    const resources = [{ type: "file", source: "large", mount_path: "/large" }];
    const config = { env: { OLD: 1 }, cwd: "/tmp", resources };
    const root = createFileTree(berth.rootDir, {
      "original.json": JSON.stringify({ name: "applied", metadata: { a: 1 }, config }),
      "replacement.yaml": "name: applied\nconfig: { env: { NEW: 1.10 }, pool: { size: 0 } }\n",
      large: randomBytes(LARGE_FILE_BYTES),
    });
    const applyFile = async (name: string) =>
      JSON.parse((await berth.runCli(["env", "apply", "--json", join(root, name)])).stdout);
    original = await applyFile("original.json");
    expect(await getUploadStatus()).toBe(200);
    replacement = await applyFile("replacement.yaml");
  });

  test("keeps its ID", () => {
    expect(replacement.id).toBe(original.id);
  });

  test("loses the metadata that the new file omits", () => {
    expect(replacement.metadata).toEqual({});
  });

  test("has its unused upload deleted", async () => {
    expect(await getUploadStatus()).toBe(404);
  });

  test.concurrent("gives a session only the new file's config", async () => {
    const { session } = await runUp(berth, ["--env", "applied"]);
    expect(await berth.runShell(session, 'echo "$OLD|$NEW|$PWD"')).toBe("|1.10|/workspace");
  });

  test.concurrent("is listed by env ls", async () => {
    expect((await berth.runCli(["env", "ls"])).stdout).toMatch(new RegExp(`${original.id} +applied`));
  });
});

test("env rm continues after an unknown name, and suggests the closest one", async () => {
  const { id } = await berth.call("POST", "environments", { name: "removed" });
  expect(await berth.runCli(["env", "rm", "remved", "removed"])).toEqual({
    code: 1,
    stdout: `${id}\n`,
    stderr: "berth: There is no environment remved (did you mean removed?).\n",
  });
});

describe("env build", () => {
  let successfulBuild: ProcessResult;
  let failedBuild: ProcessResult;

  async function applyAndBuild(name: string, command: string): Promise<ProcessResult> {
    const body = { name, config: { setup_commands: [{ name: "compile", command, cache: true }] } };
    await berth.runCli(["env", "apply", createFile(berth.rootDir, "environment.json", JSON.stringify(body))]);
    return berth.runCli(["env", "build", name]);
  }

  beforeAll(async () => {
    [successfulBuild, failedBuild] = await Promise.all([
      applyAndBuild("valid", "touch compiled"),
      applyAndBuild("broken", "echo no compiler; exit 9"),
    ]);
  });

  test("prints the steps of a successful build", () => {
    expect(successfulBuild).toMatchObject({ code: 0, stdout: expect.stringMatching(/✓ compile .* succeeded after/s) });
  });

  test("prints the exit code and output of a failed step", () => {
    const stdout = expect.stringMatching(/✗ compile.*code 9\n +\| no compiler/s);
    expect(failedBuild).toMatchObject({ code: 1, stdout });
  });

  test("makes up report a cache hit", async () => {
    const { progress } = await runUp(berth, ["--env", "valid"]);
    expect(progress).toMatch(/^Cache: hit, 1 step, built .* ago$/m);
    expect(progress).toContain("✓ compile (cached)\n");
  });
});
