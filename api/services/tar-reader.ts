/** Reads the entries of an uploaded tar archive, and verifies that the archive is complete. */
import { finished, PassThrough, Readable } from "node:stream";
import { createGunzip, createZstdDecompress } from "node:zlib";
import { type EntryData, Parser } from "tar";
import { ApiError, createValidationError, getErrorMessage } from "../../core/errors.ts";
import { createIncompleteUploadError } from "../http/uploads.ts";

const BLOCK_BYTES = 512;

/** A complete archive ends with two blocks of zeros. */
const END_MARKER_BYTES = 2 * BLOCK_BYTES;

/** Rejects decompression bombs. */
const MAX_DECOMPRESSION_RATIO = 1000;

const MAX_MAGIC_BYTES = 4;
const COMPRESSION_FORMATS = [
  { magicHex: "1f8b", createDecompressor: createGunzip },
  { magicHex: "28b52ffd", createDecompressor: createZstdDecompress },
];

export interface TarEntry {
  header: EntryData;
  /** Must be read to its end, or not at all, before the next entry is requested. */
  content: AsyncIterable<Buffer>;
}

/** Yields the chunks of `input`. The first chunk has at least `MAX_MAGIC_BYTES`, unless the input is shorter. */
async function* readChunks(input: Readable): AsyncGenerator<Buffer, void> {
  let head: Buffer = Buffer.alloc(0);
  for await (const chunk of input) {
    if (head.length >= MAX_MAGIC_BYTES) {
      yield chunk;
      continue;
    }
    head = Buffer.concat([head, chunk]);
    if (head.length >= MAX_MAGIC_BYTES) yield head;
  }
  if (head.length < MAX_MAGIC_BYTES) yield head;
}

/** Yields the bytes of `input`, decompressed if they start with the magic number of gzip or zstd. */
async function* decompressInput(input: Readable): AsyncGenerator<Buffer, void> {
  const chunks = readChunks(input);
  const { value: firstChunk = Buffer.alloc(0) } = await chunks.next();
  const headHex = firstChunk.toString("hex", 0, MAX_MAGIC_BYTES);
  const format = COMPRESSION_FORMATS.find(({ magicHex }) => headHex.startsWith(magicHex));
  if (!format) {
    yield firstChunk;
    return yield* chunks;
  }
  const decompressor = format.createDecompressor();
  let compressedBytes = firstChunk.length;
  let decompressedBytes = 0;
  decompressor.write(firstChunk);
  Readable.from(chunks)
    .on("data", (chunk: Buffer) => (compressedBytes += chunk.length))
    .on("error", (error) => decompressor.destroy(error))
    .pipe(decompressor);
  for await (const chunk of decompressor) {
    decompressedBytes += chunk.length;
    if (decompressedBytes > compressedBytes * MAX_DECOMPRESSION_RATIO)
      throw new Error(`the decompression ratio exceeds ${MAX_DECOMPRESSION_RATIO}`);
    yield chunk;
  }
}

/** Whether `chunk` has a non-zero byte in the block at `blockOffset` (relative to `chunk`, possibly negative). */
function hasDataInBlock(chunk: Buffer, blockOffset: number): boolean {
  return chunk.subarray(Math.max(0, blockOffset), Math.max(0, blockOffset + BLOCK_BYTES)).some((byte) => byte !== 0);
}

/**
 * Yields the parser's events. Unlike tar's `TarReader`, which stops at the end marker, this reads all of the input, so
 * that the checksum at the end of a compressed stream is verified.
 */
async function* readParserEvents(upload: Readable) {
  const parser = new Parser({ strict: true });
  // Reading through `input` leaves `upload` intact after an error, so that the error response can still be sent.
  const input = upload.pipe(new PassThrough());
  finished(upload, (error) => error && input.destroy(createIncompleteUploadError()));
  let archiveBytes = 0;
  let unparsedDataOffset: number | undefined;
  try {
    for await (const chunk of decompressInput(input)) {
      parser.push(chunk);
      for (let event = parser.next(); event; event = parser.next()) yield event;
      if (hasDataInBlock(chunk, parser.offset - archiveBytes)) unparsedDataOffset = parser.offset;
      archiveBytes += chunk.length;
    }
    parser.end();
    for (let event = parser.next(); event; event = parser.next()) yield event;
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw createValidationError("file", `must be a tar or tar.gz (${getErrorMessage(error)})`);
  } finally {
    upload.unpipe(input);
    input.destroy();
  }
  // The parser accepts input that ends between two entries. `position` is the offset of the end of the last entry.
  if (archiveBytes < parser.position + END_MARKER_BYTES || parser.offset !== parser.position + BLOCK_BYTES)
    throw createValidationError("file", "must be a complete tar or tar.gz, but is truncated");
  // The parser stops at the first block of zeros, so it drops the entries that follow a zeroed header.
  if (unparsedDataOffset === parser.offset)
    throw createValidationError("file", `has data after the single zero block at offset ${parser.position}`);
}

/** Yields the entries of a tar, tar.gz or tar.zst archive. Throws a validation error if it is invalid or truncated. */
export async function* readTarEntries(upload: Readable): AsyncGenerator<TarEntry> {
  const events = readParserEvents(upload);
  async function* readContent(): AsyncGenerator<Buffer> {
    for (;;) {
      const { value: event } = await events.next();
      if (event?.type !== "body") return;
      yield Buffer.from(event.data.buffer, event.data.byteOffset, event.data.length);
    }
  }
  for await (const event of events) {
    if (event.type === "entry" && !event.entry.ignore) yield { header: event.entry, content: readContent() };
  }
}
