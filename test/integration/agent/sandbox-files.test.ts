import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { TRUNCATED_RESPONSE_ERROR } from "../../support/streams.ts";
import { createTar, readTarFiles } from "../../support/tar-archives.ts";
import { waitUntil } from "../../support/wait.ts";

/** Larger than the socket buffers, so that the server responds before it has read the whole body. */
const LARGE_BODY = Buffer.alloc(8 << 20, "x");

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

describe.each([
  ["Debian", LAB.image],
  ["busybox", LAB.busyboxImage],
])("as user 1000 on %s", (_, image) => {
  let agent: AgentClient;

  beforeAll(async () => {
    const setup_commands = [{ command: "mkdir -m 700 /private; touch /private/file /etc/root-file", user: "root" }];
    agent = await AgentClient.createSession(berth, { image, user: "1000:1000", setup_commands });
    await agent.runShell("mkdir directory; touch regular; mkfifo fifo");
  });

  /** Returns the PID of the process that streams `/workspace/${filename}`, or an empty string if there is none. */
  const findReaderPid = (filename) =>
    agent.runShell(`ps -eo pid,args | sed -n 's|^ *\\([0-9]*\\) cat /workspace/${filename}$|\\1|p'`);

  test.concurrent("preserves a file's bytes, whatever the request's content type", async () => {
    const contents = [Buffer.alloc(0), Buffer.from([...Array(256).keys()]), Buffer.from("{ not JSON\r\n")];
    for (const content of contents) {
      await agent.writeFile("bytes", new Blob([content], { type: "application/json" }));
      expect(await agent.readFile("bytes")).toEqual(content);
    }
  });

  test.concurrent("supports file names with special characters", async () => {
    const names = [" a b ", "$(id)`id`", "%s\\n", "'\"", "*", "-n", ".hidden", "a+b&c#?", "n".repeat(255), "naïve ☃"];
    for (const name of names) await agent.writeFile(`names/${name}`, name);
    expect((await agent.listFiles("names")).map(({ name }) => name)).toEqual(names.toSorted());
    for (const name of names) expect(`${await agent.readFile(`names/${name}`)}`).toBe(name);
  });

  test.concurrent("lists each entry's type, size and mode, even with a newline in its name", async () => {
    await agent.runShell("mkdir -p all/dir; cd all; printf abc > 'a\nb'; chmod 640 a*; ln -s absent link; mkfifo pipe");
    expect(await agent.listFiles("all")).toMatchObject([
      { name: "a\nb", type: "file", size_bytes: 3, mode: "0640" },
      { name: "dir", type: "directory" },
      { name: "link", type: "symlink" },
      { name: "pipe", type: "other" },
    ]);
  });

  test.concurrent("lists no entries for an empty directory", async () => {
    expect(await agent.listFiles("directory")).toEqual([]);
  });

  test.concurrent("rejects listing a directory without search permission", async () => {
    await agent.runShell("mkdir unsearchable; touch unsearchable/file; chmod 444 unsearchable");
    const response = agent.request("GET", "files?path=unsearchable&format=list");
    expect(await summarizeResponse(response)).toMatch(/^403 forbidden: path: /);
  });

  test.concurrent("creates a file and its parent directories as the sandbox's user", async () => {
    await agent.writeFile("created/file", "");
    expect(await agent.runShell("stat -c '%u %a' created created/file")).toBe("1000 755\n1000 644");
  });

  test.concurrent("replaces the target of a symlink and preserves its mode", async () => {
    await agent.writeFile("tool", "old", { mode: "750" });
    await agent.runShell("ln -s tool tool-link");
    await agent.writeFile("tool-link", "new");
    expect(await agent.runShell("stat -c '%u %a' tool; readlink tool-link; cat tool")).toBe("1000 750\ntool\nnew");
  });

  test.concurrent("does not replace a read-only file", async () => {
    await agent.writeFile("read-only", "old", { mode: "444" });
    expect(await summarizeResponse(agent.requestFileWrite("read-only", "new"))).toMatch(/^403 forbidden: path: /);
    expect(`${await agent.readFile("read-only")}`).toBe("old");
  });

  const uploadArchive = async (directory) => {
    const archive = await createTar([
      { name: "bin/run", content: "run", mode: 0o755, uid: 0 },
      { name: "link", type: "symlink", linkname: "bin/run" },
    ]);
    await agent.writeFile(directory, archive, { format: "tar" });
  };

  test.concurrent("extracts an archive as the sandbox's user, with its modes and symlinks", async () => {
    await uploadArchive("extracted");
    expect(await agent.runShell("stat -Lc '%u %a' extracted/link")).toBe("1000 755");
  });

  test.concurrent("downloads a directory as an archive", async () => {
    await uploadArchive("archived");
    expect(await readTarFiles(await agent.readFile("archived", { format: "tar" }))).toEqual({ "./bin/run": "run" });
  });

  test.concurrent.each([
    ["absent", "raw", /^404 not_found: path: .*\/workspace\/absent/],
    ["directory", "raw", /^400 is_directory: .*format=list/],
    ["regular", "list", /^400 invalid_request: .*not a directory/],
    ["fifo", "raw", /^400 invalid_request: .*not a regular file/],
    ["/private", "tar", /^403 forbidden/],
    ["/private/file", "raw", /^403 forbidden/],
  ])("rejects reading %s with format=%s", async (path, format, expectedError) => {
    const response = agent.request("GET", `files?path=${path}&format=${format}`);
    expect(await summarizeResponse(response)).toMatch(expectedError);
  });

  test.concurrent.each([
    ["/etc/root-file", "raw", /^403 forbidden: .*denied/],
    ["directory", "raw", /^400 invalid_request: .*not a regular file/],
    ["absent/", "raw", /^400 invalid_request: path: /],
    ["regular/child", "raw", /^400 invalid_request: path: .*workspace\/regular/],
    ["not-a-tar", "tar", /^400 invalid_request: .*tar/],
  ])("rejects writing a large body to %s with format=%s", async (path, format, expectedError) => {
    expect(await summarizeResponse(agent.requestFileWrite(path, LARGE_BODY, { format }))).toMatch(expectedError);
  });

  test.concurrent("serves the next request on a connection after a rejected upload", async () => {
    const { port, pathname, search } = new URL(agent.buildUrl("files", { path: "directory" }));
    const headers = `Host: berth\r\nx-api-key: ${agent.apiKey}\r\nContent-Length: ${LARGE_BODY.length}`;
    const socket = connect(Number(port), "127.0.0.1");
    socket.setTimeout(20_000, () => socket.destroy(new Error("The connection was idle for 20000 ms")));
    socket.write(`PUT ${pathname}${search} HTTP/1.1\r\n${headers}\r\n\r\n${LARGE_BODY}`);
    socket.write("GET /healthz HTTP/1.1\r\nHost: berth\r\nConnection: close\r\n\r\n");
    expect((await text(socket)).match(/HTTP\/1.1 \d+/g)).toEqual(["HTTP/1.1 400", "HTTP/1.1 200"]);
  });

  test.concurrent("aborts an archive download if a file is unreadable", async () => {
    await agent.runShell("mkdir partial; cd partial; seq 100000 > readable; touch unreadable; chmod 0 unreadable");
    await expect(agent.readFile("partial", { format: "tar" })).rejects.toMatchObject(TRUNCATED_RESPONSE_ERROR);
  });

  test.concurrent("aborts a download if its reader process is killed", async () => {
    await agent.runShell("truncate -s 4G interrupted");
    const response = await agent.requestFileRead("interrupted");
    expect(response.status).toBe(200);
    await agent.runShell(`kill -9 ${await findReaderPid("interrupted")}`);
    await expect(response.arrayBuffer()).rejects.toMatchObject(TRUNCATED_RESPONSE_ERROR);
  });

  test.concurrent("stops the reader process when the client cancels a download", async () => {
    await agent.runShell("truncate -s 400G cancelled");
    const response = await agent.requestFileRead("cancelled");
    expect(await findReaderPid("cancelled")).toMatch(/^\d+$/);
    await response.body?.cancel();
    await waitUntil("the reader process has exited", async () => !(await findReaderPid("cancelled")), 20_000);
  });
});
