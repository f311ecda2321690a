/** Resources of type `file`, `git` and `directory`. */
import { hash, randomBytes } from "node:crypto";
import { mkdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildInlineFile, buildSessionRequest } from "../../support/session-requests.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

describe("a file resource", () => {
  let fileId: string;
  /** Mounts `fileId` twice for a non-root user, and overwrites the copy at `/etc/tool` in a step. */
  let uploadSession: Session;

  beforeAll(async () => {
    fileId = (await berth.uploadFile("original")).id;
    const resources = [
      { type: "file", file_id: fileId },
      { type: "file", file_id: fileId, mount_path: "/etc/tool", mode: "0750" },
    ];
    uploadSession = await berth.createReadySession(
      buildSessionRequest(["echo changed > /etc/tool"], { image: LAB.userImage }, { resources }),
    );
  });

  test.concurrent("is mounted byte for byte at sizes from 0 to 40 MB", async () => {
    const uploadBodies = [0, 1, 70_000, 40_000_000].map((sizeBytes) => randomBytes(sizeBytes));
    const uploads = await Promise.all(uploadBodies.map((body) => berth.uploadFile(body)));
    const inlineBody = randomBytes(3_000_000);
    const resources = [
      ...uploads.map(({ id }, index) => ({ type: "file", file_id: id, mount_path: `/data/${index}` })),
      buildInlineFile("/data/inline", inlineBody),
    ];
    const session = await berth.createReadySession({ config: {}, resources });
    const digests = await berth.runShell(session, "sha256sum /data/* | cut -c 1-64");
    expect(digests.split("\n")).toEqual([...uploadBodies, inlineBody].map((body) => hash("sha256", body)));
  });

  test.concurrent("is mounted at a mount_path that contains shell metacharacters", async () => {
    const paths = ['/workspace/my files/it\'s "here".txt', "/workspace/$(id) `id`;*", "/workspace/-rf/naïve ☃ %s\\n"];
    const session = await berth.createReadySession({
      config: { user: "1000" },
      resources: paths.map((path) => buildInlineFile(path, `${path}\n`)),
    });
    expect((await berth.exec(session, "cat", { args: paths })).stdout).toBe(`${paths.join("\n")}\n`);
  });

  test.concurrent.each([
    ["is owned by the session's user, with mode 0644 by default", "/mnt/session/uploads/FILE_ID", "644 agent"],
    ["is owned by the session's user, with the requested mode", "/etc/tool", "750 agent"],
    ["does not change the owner or mode of an existing parent directory", "/etc", "755 root"],
  ])("%s", async (_, path, expectedModeAndOwner) => {
    const command = `stat -c '%a %U' ${path.replace("FILE_ID", fileId)}`;
    expect(await berth.runShell(uploadSession, command)).toBe(expectedModeAndOwner);
  });

  test.concurrent("is a copy, so a write changes neither another mount nor the stored file", async () => {
    expect(await berth.runShell(uploadSession, "cat /mnt/session/uploads/*")).toBe("original");
    expect(await berth.call("GET", `files/${fileId}/content`)).toBe("original");
  });

  test.concurrent("fails the session if mount_path is a directory", async () => {
    const { error } = await berth.createSessionAndWait({
      config: {},
      resources: [buildInlineFile("/workspace", "text")],
    });
    expect(error).toMatchObject({
      step_id: "resource-0",
      output: expect.stringContaining("/workspace is a directory"),
    });
  });
});

describe("a git resource", () => {
  const buildGitResource = (repositoryName: string, extraFields: object = {}) => ({
    type: "git",
    url: `http://git.lab.test/${repositoryName}.git`,
    ...extraFields,
  });

  /** Has three clones of the public repository, for a non-root user. */
  let clonesSession: Session;
  beforeAll(async () => {
    const resources = [
      buildGitResource("public", { type: "github_repository" }),
      buildGitResource("public", { mount_path: "/workspace/a branch", checkout: { type: "branch", name: "feature" } }),
      buildGitResource("public", { mount_path: "/srv/tag", checkout: { type: "branch", name: "v1" } }),
    ];
    clonesSession = await berth.createReadySession({ config: { image: LAB.userImage }, resources });
  });

  test.concurrent.each([
    ["the default branch", "public", "second"],
    ["a branch", "a branch", "feature"],
    ["a tag", "/srv/tag", "first"],
  ])("checks out %s", async (_, directory, expectedReadme) => {
    expect(await berth.runShell(clonesSession, `cat '${directory}/README.md'`)).toBe(expectedReadme);
  });

  test.concurrent("checks out a commit in a directory that also has a mounted file", async () => {
    const sha = await berth.runShell(clonesSession, "git -C /srv/tag rev-parse --short HEAD");
    const gitResource = buildGitResource("public", { mount_path: "/workspace", checkout: { type: "commit", sha } });
    const session = await berth.createReadySession({
      config: {},
      resources: [buildInlineFile("/workspace/file", "mounted\n"), gitResource],
    });
    expect(await berth.runShell(session, "cat README.md file")).toBe("first\nmounted");
  });

  test.concurrent("does not overwrite a file resource inside it, even one that is listed first", async () => {
    const resources = [buildInlineFile("/workspace/public/README.md", "mounted"), buildGitResource("public")];
    const session = await berth.createReadySession({ config: {}, resources });
    expect(await berth.runShell(session, "cat public/README.md")).toBe("mounted");
  });

  test.concurrent("leaves no copy of authorization_token in the sandbox after cloning", async () => {
    const session = await berth.createReadySession({
      config: {},
      resources: [buildGitResource("private", { authorization_token: LAB.gitToken })],
    });
    expect(await berth.runShell(session, "cat private/README.md")).toBe("second");
    const searchCommand =
      "grep -rlsF -D skip -f - /workspace /root /tmp /etc /.berth /proc/[0-9]*/{cmdline,environ} | grep -v /stdin$";
    expect((await berth.exec(session, searchCommand, { stdin: LAB.gitToken })).stdout).toBe("");
  });

  test.concurrent.each([
    ["a missing token", "private", {}, /Username|Authentication/],
    ["an invalid token", "private", { authorization_token: "made-up-token" }, /Authentication failed/],
    ["an unknown branch", "public", { checkout: { type: "branch", name: "absent" } }, /absent not found/],
    ["an unknown commit", "public", { checkout: { type: "commit", sha: "abcdef0" } }, /abcdef0/],
  ])("fails the session with git's output for %s", async (_, repositoryName, extraFields, outputPattern) => {
    const resources = [buildGitResource(repositoryName, extraFields)];
    const { error } = await berth.createSessionAndWait({ config: {}, resources });
    expect(error).toMatchObject({
      code: "command_failed",
      step_id: "resource-0",
      output: expect.stringMatching(outputPattern),
    });
  });

  // Not concurrent, because it changes the working tree that other tests read.
  test("leaves a clean working tree in which the session's user can switch branches", async () => {
    const command = "cd public && git status --short && git switch -q feature && cat README.md";
    expect(await berth.runShell(clonesSession, command)).toBe("feature");
  });
});

describe("a directory resource", () => {
  const buildDirectoryResource = (name: string, mount_path: string) => ({
    type: "directory",
    host_path: join(berth.hostDir, name),
    mount_path,
  });

  async function getMountErrorMessage(name: string): Promise<string | undefined> {
    const resources = [buildDirectoryResource(name, "/in")];
    return (await berth.createSessionAndWait({ config: {}, resources })).error?.message;
  }

  let readOnlyHostPath: string;
  let session: Session;
  beforeAll(async () => {
    const readOnlyResource = buildDirectoryResource("shared, 'quoted': name", "/workspace/in/shared");
    readOnlyHostPath = readOnlyResource.host_path;
    mkdirSync(readOnlyHostPath);
    writeFileSync(join(readOnlyHostPath, "note"), "from the host\n");
    const steps = ["cat in/shared/note > /host/copy", "touch sibling in/sibling"];
    session = await berth.createReadySession(
      buildSessionRequest(steps, { user: "4321" }, { resources: [readOnlyResource, berth.hostMount] }),
    );
  });

  test.concurrent("is read-only by default", async () => {
    expect((await berth.exec(session, "touch in/shared/new")).stderr).toContain("Read-only file system");
  });

  test.concurrent("is writable if access is rw", async () => {
    expect(berth.readHostLines("copy")).toEqual(["from the host"]);
  });

  test.concurrent("keeps its owner on the host", async () => {
    for (const directory of [readOnlyHostPath, berth.hostDir]) expect(statSync(directory).uid).toBe(process.getuid?.());
  });

  test.concurrent("fails the session if host_path does not exist", async () => {
    expect(await getMountErrorMessage("absent")).toContain("is not a directory");
  });

  test.concurrent("fails the session if host_path is a symlink that leaves BERTH_ALLOWED_HOST_DIRS", async () => {
    symlinkSync(berth.dataDir, join(berth.hostDir, "link"));
    expect(await getMountErrorMessage("link")).toContain("leads outside BERTH_ALLOWED_HOST_DIRS");
  });
});
