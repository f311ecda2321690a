import { createHash, randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { StoreUnavailableError } from "../../../core/errors.ts";
import { KiB, MiB } from "../../../core/limits.ts";
import type { BlobBackend } from "../../../store/blobs/backend.ts";
import { BlobStore } from "../../../store/blobs/blob-store.ts";

export const computeSha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

/** Returns a stream that fails with `error` after 10 MiB, which is enough to start an S3 multipart upload. */
export function createFailingStream(error: Error): Readable {
  async function* generateChunks() {
    for (let chunkIndex = 0; chunkIndex < 10; chunkIndex++) yield Buffer.alloc(MiB);
    throw error;
  }
  return Readable.from(generateChunks());
}

/**
 * Declares the tests that `BlobStore` must pass on every backend. `missingBlobMessage` is part of the backend's error
 * message for a blob that does not exist.
 */
export function declareBlobStoreTests(getBackend: () => BlobBackend, missingBlobMessage: string): void {
  let blobStore: BlobStore;
  beforeAll(() => {
    blobStore = new BlobStore(getBackend());
  });

  const createRandomStream = () => Readable.from([randomBytes(KiB)]);

  async function expectPermanentError(pendingRead: Promise<Buffer>, expectedMessage: string): Promise<void> {
    await expect(pendingRead).rejects.toThrow(expectedMessage);
    await expect(pendingRead).rejects.not.toBeInstanceOf(StoreUnavailableError);
  }

  describe.each([0, KiB, 17 * MiB])("a blob of %i bytes", (size) => {
    const id = `size-${size}`;
    let expectedSha256: string;
    let writeResult: Awaited<ReturnType<BlobStore["write"]>>;
    beforeAll(async () => {
      const content = Buffer.alloc(size, "plaintext ");
      expectedSha256 = computeSha256(content);
      writeResult = await blobStore.write(id, Readable.from([content]));
    });

    test("has its size and digest returned by write", () => {
      expect(writeResult).toMatchObject({ size, key: { sha256: expectedSha256 } });
    });

    test("is read back unchanged", async () => {
      expect(computeSha256(await buffer(blobStore.read(id, writeResult.key)))).toBe(expectedSha256);
    });

    test("is stored encrypted", async () => {
      expect((await buffer(getBackend().get(id))).includes("plaintext")).toBe(false);
    });
  });

  test("fails with a non-retryable error when it reads a modified blob", async () => {
    const { key } = await blobStore.write("modified", createRandomStream());
    await getBackend().put("modified", createRandomStream());
    await expectPermanentError(buffer(blobStore.read("modified", key)), "unable to authenticate");
  });

  test("fails with a non-retryable error when it reads a removed blob", async () => {
    const { key } = await blobStore.write("removed", createRandomStream());
    await blobStore.remove("removed");
    await expectPermanentError(buffer(blobStore.read("removed", key)), missingBlobMessage);
  });

  test("ignores the removal of a blob that was already removed", async () => {
    await blobStore.write("removed-twice", createRandomStream());
    await blobStore.remove("removed-twice");
    await expect(blobStore.remove("removed-twice")).resolves.toBeUndefined();
  });

  test("rethrows the error of an upload's source stream", async () => {
    const sourceError = new Error("the client disconnected");
    await expect(blobStore.write("interrupted", createFailingStream(sourceError))).rejects.toBe(sourceError);
  });
}
