import type { Readable } from "node:stream";

/** Stores blobs, which are already encrypted. A backend that is unreachable throws `StoreUnavailableError`. */
export interface BlobBackend {
  /** Resolves once the blob is durable. An error of `content` is rethrown unchanged. */
  put(id: string, content: Readable): Promise<void>;
  get(id: string): AsyncIterable<Buffer>;
  /** Succeeds if the blob does not exist. */
  remove(id: string): Promise<void>;
}
