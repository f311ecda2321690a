import { createCipheriv, createDecipheriv, createHash, randomBytes } from "node:crypto";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { FILE_HEAD_BYTES, inspectFileHead } from "../../core/exec/crlf-scripts.ts";
import type { BlobKey } from "../../core/stored/files.ts";
import type { Settings } from "../../platform/config/settings.ts";
import { CIPHER, NONCE_BYTES } from "../../platform/crypto.ts";
import type { BlobBackend } from "./backend.ts";
import { DiskBlobBackend } from "./disk-backend.ts";

/** Stores the contents of files in a backend, each encrypted with its own random key. */
export class BlobStore {
  readonly #backend: BlobBackend;

  constructor(backend: BlobBackend) {
    this.#backend = backend;
  }

  /** Encrypts and stores `content`. Returns its size in bytes, and the key that `read` needs. */
  async write(id: string, content: Readable): Promise<{ size: number; key: BlobKey }> {
    const key = randomBytes(32);
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, key, nonce);
    const hash = createHash("sha256");
    let size = 0;
    let head = "";
    async function* inspectChunks(chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        head += chunk.toString("latin1", 0, FILE_HEAD_BYTES - head.length);
        size += chunk.length;
        hash.update(chunk);
        yield chunk;
      }
    }
    // An error of `content` destroys `cipher`, so the backend reports it.
    pipeline(content, inspectChunks, cipher).catch(() => {});
    await this.#backend.put(id, cipher).finally(() => cipher.destroy());
    return {
      size,
      key: {
        key: key.toString("hex"),
        nonce: nonce.toString("hex"),
        tag: cipher.getAuthTag().toString("hex"),
        sha256: hash.digest("hex"),
        ...inspectFileHead(head),
      },
    };
  }

  /** Returns a stream of the decrypted content. If the blob was modified, the stream fails at its end. */
  read(id: string, { key, nonce, tag }: BlobKey): Readable {
    const decipher = createDecipheriv(CIPHER, Buffer.from(key, "hex"), Buffer.from(nonce, "hex"));
    decipher.setAuthTag(Buffer.from(tag, "hex"));
    // An error of the backend destroys `decipher`, so its reader gets the error.
    pipeline(this.#backend.get(id), decipher).catch(() => {});
    return decipher;
  }

  remove(id: string): Promise<void> {
    return this.#backend.remove(id);
  }
}

/** Opens the blob store in the S3 bucket `BERTH_BLOB_URL` if that is set, and otherwise in `BERTH_DATA_DIR`. */
export async function openBlobStore({
  BERTH_BLOB_URL,
  BERTH_S3_ENDPOINT,
  BERTH_DATA_DIR,
}: Settings): Promise<BlobStore> {
  if (BERTH_BLOB_URL) {
    const { S3BlobBackend } = await import("./s3-backend.ts");
    return new BlobStore(await S3BlobBackend.open(BERTH_BLOB_URL, BERTH_S3_ENDPOINT));
  }
  if (BERTH_S3_ENDPOINT) throw new Error("BERTH_S3_ENDPOINT: needs BERTH_BLOB_URL, which names the bucket");
  return new BlobStore(new DiskBlobBackend(join(BERTH_DATA_DIR, "blobs")));
}
