import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import type { RequestOptions } from "./transport.ts";

/**
 * Builds a streaming `multipart/form-data` request with one file. `FormData` needs the file's size in advance, which is
 * unknown for a tar archive that is still being generated.
 */
export function buildMultipartRequest(content: AsyncIterable<Uint8Array>, filename: string): RequestOptions {
  const boundary = randomUUID();
  const escapedFilename = filename.replace(/["\\\r\n]/g, encodeURIComponent);
  async function* generateBody() {
    yield `--${boundary}\r\ncontent-disposition: form-data; name="file"; filename="${escapedFilename}"\r\n`;
    yield "content-type: application/octet-stream\r\n\r\n";
    yield* content;
    yield `\r\n--${boundary}--\r\n`;
  }
  const headers = { "content-type": `multipart/form-data; boundary=${boundary}` };
  return { headers, body: Readable.from(generateBody(), { objectMode: false }) };
}
