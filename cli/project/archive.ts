/** Streams a project as a gzip-compressed tar archive. */
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { pack } from "tar-stream";
import { KiB } from "../../core/limits.ts";
import { isGitConfig, readFileForUpload } from "./git-credentials.ts";
import type { Project, ProjectEntry } from "./scan.ts";

const CHUNK_BYTES = 256 * KiB;

/** Merges chunks up to `CHUNK_BYTES`. A tar of small files has many small chunks, and each write has a fixed cost. */
async function* coalesceChunks(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  const bufferedChunks: Uint8Array[] = [];
  let bufferedBytes = 0;
  for await (const chunk of chunks) {
    bufferedChunks.push(chunk);
    bufferedBytes += chunk.length;
    if (bufferedBytes < CHUNK_BYTES) continue;
    yield Buffer.concat(bufferedChunks.splice(0));
    bufferedBytes = 0;
  }
  yield Buffer.concat(bufferedChunks);
}

/** Returns a tar.gz that is generated as it is read. `onBytesRead` receives the size of each chunk read from a file. */
export function createProjectArchive(
  { root, entries }: Project,
  onBytesRead: (byteCount: number) => void,
): AsyncIterable<Uint8Array> {
  const archive = pack();
  const gzip = createGzip({ level: 1, chunkSize: CHUNK_BYTES });

  async function* readFileChunks(path: string, expectedBytes: number): AsyncGenerator<Buffer> {
    let actualBytes = 0;
    for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES })) {
      actualBytes += chunk.length;
      onBytesRead(chunk.length);
      yield chunk;
    }
    if (actualBytes !== expectedBytes) throw new Error(`${path} changed while it was being read. Try again.`);
  }

  async function addEntry(entry: ProjectEntry): Promise<void> {
    if (entry.type !== "file") return void archive.entry(entry);
    const { name, size } = entry;
    const path = join(root, name);
    const mode = entry.isExecutable ? 0o755 : 0o644;
    if (size > CHUNK_BYTES && !isGitConfig(path))
      return pipeline(readFileChunks(path, size), archive.entry({ name, mode, size }));
    const content = readFileForUpload(path);
    await new Promise((resolve, reject) => archive.entry({ name, mode }, content, resolve).on("error", reject));
    onBytesRead(size);
  }

  async function addAllEntries(): Promise<void> {
    for (const entry of entries) if (!gzip.destroyed) await addEntry(entry);
    archive.finalize();
  }

  // Errors reach the caller through `gzip`.
  pipeline(coalesceChunks(archive as AsyncIterable<Buffer>), gzip).catch(() => {});
  addAllEntries().catch((error) => gzip.destroy(error));
  return gzip;
}
