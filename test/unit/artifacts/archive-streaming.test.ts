/** How an artifact upload handles compression, truncation and stream errors. */
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { gzipSync, zstdCompressSync } from "node:zlib";
import { readArtifactArchive } from "../../../api/services/artifact-archive.ts";
import { createTar, type TarEntry } from "../../support/tar-archives.ts";

const ENTRIES: TarEntry[] = [
  { name: "lib", type: "directory" },
  { name: "run", content: "#!/bin/sh\n" },
  { name: "lib/link", type: "symlink", linkname: "../run" },
];

/** The digest that release dc0783a computes for `ENTRIES`. Stored approvals refer to an artifact by its digest. */
const RELEASED_DIGEST = "sha256:f1794c50a73541f7b35d749792ee873bf15a05be35d34e9b977b42b4ee577af5";

const INVALID_FILE_ERROR = { code: "invalid_request", field: "file" };

const FORMATS: [string, (tar: Buffer) => Buffer][] = [
  ["tar", (tar) => tar],
  ["tar.gz", gzipSync],
  ["tar.zst", zstdCompressSync],
];

function createUpload(bytes: Buffer, chunkSize = 700): Readable {
  const chunks = [];
  for (let offset = 0; offset < bytes.length; offset += chunkSize)
    chunks.push(bytes.subarray(offset, offset + chunkSize));
  return Readable.from(chunks);
}

async function readDigest(upload: Readable): Promise<string> {
  const { tar, manifest } = readArtifactArchive(upload);
  const [{ digest }] = await Promise.all([manifest, buffer(tar)]);
  return digest;
}

let tar: Buffer;
beforeAll(async () => {
  tar = await createTar(ENTRIES);
});

describe.each(FORMATS)("a %s upload", (_format, compress) => {
  test.each([1, 700])("has the released digest when it arrives in chunks of %i bytes", async (chunkSize) => {
    expect(await readDigest(createUpload(compress(tar), chunkSize))).toBe(RELEASED_DIGEST);
  });

  test("is rejected when it is truncated", async () => {
    const bytes = compress(tar);
    // Covers every length of a compressed archive, and four offsets in each block of an uncompressed one.
    const lengths = [...bytes.keys()].filter((length) => bytes.length < 512 || [0, 1, 256, 511].includes(length % 512));
    const acceptedLengths: number[] = [];
    for (const length of lengths) {
      await readDigest(createUpload(bytes.subarray(0, length))).then(
        () => acceptedLengths.push(length),
        (error) => expect(error).toMatchObject(INVALID_FILE_ERROR),
      );
    }
    expect(acceptedLengths).toEqual([]);
  });

  test.each([1, 700])("is rejected when an entry follows a single zero block (%i-byte chunks)", async (chunkSize) => {
    const bytes = Buffer.concat([tar.subarray(0, -512), await createTar([{ name: "other" }])]);
    await expect(readDigest(createUpload(compress(bytes), chunkSize))).rejects.toMatchObject({
      ...INVALID_FILE_ERROR,
      message: expect.stringContaining("single zero block"),
    });
  });

  test("is read to its end when padding follows the end marker", async () => {
    const upload = createUpload(compress(Buffer.concat([tar, Buffer.alloc(10_240)])));
    expect(await readDigest(upload)).toBe(RELEASED_DIGEST);
    expect(upload.readableEnded).toBe(true);
  });

  test.each(["before", "after"])("fails when the client aborts %s the end marker", async (position) => {
    const upload = new PassThrough();
    const digest = readDigest(upload);
    upload.write(compress(tar).subarray(0, position === "before" ? 50 : undefined));
    setImmediate(() => upload.destroy(new Error("aborted")));
    await expect(digest).rejects.toMatchObject({ code: "invalid_request", field: "body" });
  });

  test("is rejected without being destroyed when an entry is invalid", async () => {
    const upload = new PassThrough();
    upload.write(compress(await createTar([{ name: "../outside" }])));
    await expect(readDigest(upload)).rejects.toMatchObject(INVALID_FILE_ERROR);
    expect(upload.destroyed).toBe(false);
  });
});

test("a tar.gz upload with an incorrect CRC is rejected", async () => {
  const bytes = gzipSync(Buffer.concat([tar, Buffer.alloc(65_536)]));
  bytes[bytes.length - 8] ^= 1;
  await expect(readDigest(createUpload(bytes))).rejects.toMatchObject({
    ...INVALID_FILE_ERROR,
    message: expect.stringContaining("incorrect data check"),
  });
});

test("a tar.gz upload with trailing zero bytes is accepted, and can then be drained", async () => {
  const upload = createUpload(Buffer.concat([gzipSync(tar), Buffer.alloc(200_000)]));
  expect(await readDigest(upload)).toBe(RELEASED_DIGEST);
  await expect(finished(upload.resume())).resolves.toBeUndefined();
});

test("an upload that is compressed twice is rejected", async () => {
  await expect(readDigest(createUpload(gzipSync(gzipSync(tar))))).rejects.toMatchObject(INVALID_FILE_ERROR);
});

test("an upload with a decompression ratio above 1000 is rejected", async () => {
  const bytes = zstdCompressSync(await createTar([{ name: "zeros", content: "\0".repeat(4_000_000) }]));
  await expect(readDigest(createUpload(bytes))).rejects.toMatchObject({
    ...INVALID_FILE_ERROR,
    message: expect.stringContaining("decompression ratio"),
  });
});
