/** Copies a file or directory between this machine and a sandbox. A directory is transferred as a tar archive. */
import { createReadStream, statSync } from "node:fs";
import { basename, join, posix } from "node:path";
import type { Readable } from "node:stream";
import { BerthError, type FileEntry, type Sandbox } from "../../client/client.ts";
import { MiB } from "../../core/limits.ts";
import { writeFileAtomically } from "./atomic-write.ts";
import { createDirectoryArchive, extractUntrustedArchive } from "./directory-archive.ts";

/** Returns a stream of the same bytes, and counts them for the progress display. */
export type StreamMeter = (chunks: AsyncIterable<Uint8Array>) => Readable;

/** Lists a directory in the sandbox. Returns undefined if `path` does not exist or is not a directory. */
function listRemoteDirectory(sandbox: Sandbox, path: string): Promise<FileEntry[] | undefined> {
  return sandbox.files.list(path).catch((error) => {
    if (error instanceof BerthError && error.field === "path") return undefined;
    throw error;
  });
}

/** Copies the local path `from` to `to` in the sandbox, and returns the destination path. */
export async function uploadPath(
  sandbox: Sandbox,
  from: string,
  to: string,
  meterStream: StreamMeter,
): Promise<string> {
  const stats = statSync(from);
  const isTargetDirectory = to.endsWith("/") || (await listRemoteDirectory(sandbox, to));
  const path = isTargetDirectory ? posix.join(to, basename(from)) : to;
  const mode = (stats.mode & 0o777).toString(8).padStart(3, "0");
  const response = stats.isDirectory()
    ? await sandbox.files.write(path, meterStream(createDirectoryArchive(from)), { format: "tar" })
    : await sandbox.files.write(path, meterStream(createReadStream(from, { highWaterMark: MiB })), { mode });
  return response.path;
}

/** Copies `from` in the sandbox to the local path `to`, and returns the destination path. */
export async function downloadPath(
  sandbox: Sandbox,
  from: string,
  to: string,
  meterStream: StreamMeter,
): Promise<string> {
  const name = posix.basename(from);
  const isTargetDirectory = to.endsWith("/") || statSync(to, { throwIfNoEntry: false })?.isDirectory();
  const path = isTargetDirectory ? join(to, name === ".." ? "." : name) : to;
  if (await listRemoteDirectory(sandbox, from)) {
    await extractUntrustedArchive(meterStream(await sandbox.files.stream(from, "tar")), path);
    return path;
  }
  const body = await sandbox.files.stream(from);
  const parentEntries = await listRemoteDirectory(sandbox, posix.dirname(from));
  const entry = parentEntries?.find((candidate) => candidate.name === name);
  const isExecutable = entry?.type === "file" && (Number.parseInt(entry.mode, 8) & 0o100) !== 0;
  await writeFileAtomically(meterStream(body), path, isExecutable ? 0o777 : 0o666);
  return path;
}
