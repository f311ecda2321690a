import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { readArtifactArchive } from "../../../api/services/artifact-archive.ts";
import { fc } from "../../support/fast-check.ts";
import { createTar, readTarFiles, type TarEntry } from "../../support/tar-archives.ts";

/** Streams `upload` to `readArtifactArchive` in chunks of `chunkSize` bytes. */
async function readUpload(upload: Buffer, chunkSize = upload.length) {
  const chunks = [];
  for (let offset = 0; offset < upload.length; offset += chunkSize) {
    chunks.push(upload.subarray(offset, offset + chunkSize));
  }
  const result = readArtifactArchive(Readable.from(chunks));
  const [manifest, storedTar] = await Promise.all([result.manifest, buffer(result.tar)]);
  return { manifest, storedTar };
}

const readManifest = async (entries: TarEntry[]) => (await readUpload(await createTar(entries))).manifest;

const buildSymlink = (name: string, linkname: string): TarEntry => ({ name, type: "symlink", linkname });

const MAIN_FILE = { name: "main.py", content: 'get("https://api.example.com/v1")\nget("http://b.example.com:8080")' };
const OTHER_ENTRIES: TarEntry[] = [
  { name: "lib", type: "directory" },
  { name: "lib/empty" },
  { name: "lib/one", content: "1" },
  { name: "run", content: "#!/bin/sh\n" },
  buildSymlink("lib/link", "../run"),
];
const ENTRIES = [MAIN_FILE, ...OTHER_ENTRIES];

describe("for any entry order, mtime, owner, compression and chunk size", () => {
  const uploadOptionsArbitrary = fc.record({
    entries: fc.shuffledSubarray(ENTRIES, { minLength: ENTRIES.length }),
    mtimeSeconds: fc.nat(1e6),
    uid: fc.nat(1e6),
    isGzipped: fc.boolean(),
    chunkSize: fc.integer({ min: 1, max: 700 }),
  });

  const assertForAnyUpload = (checkResult: (result: Awaited<ReturnType<typeof readUpload>>) => unknown) =>
    fc.assert(
      fc.property(uploadOptionsArbitrary, async ({ entries, mtimeSeconds, uid, isGzipped, chunkSize }) => {
        const mtime = new Date(mtimeSeconds * 1000);
        const tar = await createTar(entries.map((entry) => ({ ...entry, mtime, uid, name: `./${entry.name}` })));
        await checkResult(await readUpload(isGzipped ? gzipSync(tar) : tar, chunkSize));
      }),
      { numRuns: 100 },
    );

  test("computes the same manifest", async () => {
    const expectedManifest = await readManifest(ENTRIES);
    await assertForAnyUpload(({ manifest }) => expect(manifest).toEqual(expectedManifest));
  });

  test("stores the same files", async () => {
    const expectedFiles = { "main.py": MAIN_FILE.content, "lib/empty": "", "lib/one": "1", run: "#!/bin/sh\n" };
    await assertForAnyUpload(async ({ storedTar }) => expect(await readTarFiles(storedTar)).toEqual(expectedFiles));
  });
});

test.each<[string, TarEntry[]]>([
  ["a file's content", [{ ...MAIN_FILE, content: `${MAIN_FILE.content} ` }, ...OTHER_ENTRIES]],
  ["a file's name", [{ ...MAIN_FILE, name: "other.py" }, ...OTHER_ENTRIES]],
  ["a file's mode", [{ ...MAIN_FILE, mode: 0o755 }, ...OTHER_ENTRIES]],
  ["a symlink's target", [...ENTRIES.slice(0, -1), buildSymlink("lib/link", "one")]],
  ["the set of files", [...ENTRIES, { name: "lib/more" }]],
])("the digest depends on %s", async (_, entries) => {
  expect((await readManifest(entries)).digest).not.toBe((await readManifest(ENTRIES)).digest);
});

describe("the manifest's hosts", () => {
  const content = "https://a.example.com\n";

  test("include the hosts of the URLs in source files", async () => {
    expect((await readManifest(ENTRIES)).hosts).toEqual(["api.example.com", "b.example.com:8080"]);
  });

  test("include a URL in a source file whose name starts with license", async () => {
    expect((await readManifest([{ name: "license_check.py", content }])).hosts).toEqual(["a.example.com"]);
  });

  test.each(["README.md", "LICENSE", "package-lock.json"])("exclude a URL in %s", async (name) => {
    expect((await readManifest([{ name, content }])).hosts).toEqual([]);
  });

  test("exclude a URL in a binary file", async () => {
    expect((await readManifest([{ name: "tool", content: `\0${content}` }])).hosts).toEqual([]);
  });
});

test.each<[string, TarEntry[], string]>([
  ["a path that starts with ..", [{ name: "../out" }], "outside the archive's root"],
  ["an absolute path", [{ name: "/out" }], "outside the archive's root"],
  ["a symlink to a parent directory", [buildSymlink("out", "../x")], "stays inside"],
  ["a symlink to an absolute path", [buildSymlink("out", "/bundle/x")], "stays inside"],
  [
    "a symlink that escapes through another symlink",
    [buildSymlink("a/up", ".."), buildSymlink("out", "a/up/../x")],
    "stays inside",
  ],
  ["a file whose parent is a symlink", [buildSymlink("a", "lib"), { name: "a/b" }], "beneath"],
  ["a hard link", [{ name: "a", type: "link", linkname: "main.py" }], "--hard-dereference"],
  ["a FIFO", [{ name: "a", type: "fifo" }], "must be a file"],
  ["a duplicate path", [MAIN_FILE], "twice"],
  ["a file and a directory with the same path", [{ name: "a", type: "directory" }, { name: "a" }], "twice"],
])("rejects an archive with %s", async (_, entries, expectedCause) => {
  await expect(readManifest([MAIN_FILE, ...entries])).rejects.toMatchObject({
    code: "invalid_request",
    message: expect.stringContaining(expectedCause),
  });
});

test.each<[string, (tar: Buffer) => Buffer]>([
  ["is empty", () => Buffer.alloc(0)],
  ["is not a tar archive", () => Buffer.from("not a tar\n".repeat(200))],
  ["has no entries", () => Buffer.alloc(1024)],
  ["is truncated inside a file", (tar) => tar.subarray(0, 520)],
  ["is truncated inside a header", (tar) => tar.subarray(0, 1100)],
  ["is a truncated gzip stream", (tar) => gzipSync(tar).subarray(0, 150)],
])(
  "rejects an upload that %s",
  async (_, corruptTar) => {
    const upload = corruptTar(await createTar(ENTRIES));
    await expect(readUpload(upload)).rejects.toMatchObject({ code: "invalid_request", field: "file" });
  },
  20_000,
);
