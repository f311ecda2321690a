import { createWriteStream, existsSync, realpathSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { MiB } from "../../core/limits.ts";

/**
 * Writes `body` to a temporary file and renames it to `path`, so that a failed transfer leaves no partial file. An
 * existing file keeps its mode, and a new one gets `newFileMode`. A device or FIFO is written directly.
 */
export async function writeFileAtomically(body: Readable, path: string, newFileMode: number): Promise<void> {
  const existingStats = statSync(path, { throwIfNoEntry: false });
  if (existingStats && !existingStats.isFile()) return pipeline(body, createWriteStream(path));
  const targetPath = existingStats ? realpathSync(path) : path;
  const directory = dirname(targetPath);
  if (!existsSync(directory)) throw new Error(`The directory ${directory} does not exist.`);
  const temporaryPath = join(directory, `.berth-tmp-${process.pid}`);
  const mode = existingStats?.mode ?? newFileMode;
  try {
    await pipeline(body, createWriteStream(temporaryPath, { mode, highWaterMark: MiB }));
    renameSync(temporaryPath, targetPath);
  } finally {
    rmSync(temporaryPath, { force: true });
  }
}
