/**
 * `berth cp`. As with `cp -r`, the source is copied into a target that is an existing directory, and otherwise to the
 * target's path.
 */
import { Readable } from "node:stream";
import { ApiError } from "../../core/errors.ts";
import { createApiClient } from "../connect.ts";
import { downloadPath, type StreamMeter, uploadPath } from "../copy/transfer.ts";
import { formatByteSize } from "../output/format.ts";
import { type JsonOption, printJson } from "../output/print.ts";
import { Screen } from "../output/screen.ts";

/** Parses `SESSION:PATH`. Returns undefined for a local path. */
function parseRemotePath(argument: string): { sessionId: string; path: string } | undefined {
  const [, sessionId, path] = /^(sesn_\w+):(.*)$/s.exec(argument) ?? [];
  return sessionId ? { sessionId, path: path || "." } : undefined;
}

/** Copies in the direction that the arguments imply, and returns the destination path. */
function copyPath(from: string, to: string, meterStream: StreamMeter): Promise<string> {
  const source = parseRemotePath(from);
  const target = parseRemotePath(to);
  if (source && !target) return downloadPath(createApiClient().sandbox(source.sessionId), source.path, to, meterStream);
  if (target && !source) return uploadPath(createApiClient().sandbox(target.sessionId), from, target.path, meterStream);
  throw new ApiError("invalid_request", "Exactly one of the two paths must be in a session, written as SESSION:PATH.");
}

/** Copies a file or directory between this machine and a sandbox, and shows the number of bytes transferred. */
export async function copyFilesCommand(from: string, to: string, { json }: JsonOption): Promise<void> {
  let transferredBytes = 0;
  async function* countBytes(chunks: AsyncIterable<Uint8Array>) {
    for await (const chunk of chunks) {
      transferredBytes += chunk.length;
      yield chunk;
    }
  }
  const path = await new Screen(process.stderr).withLiveLines(
    () => [`Copied ${formatByteSize(transferredBytes)}`],
    () => copyPath(from, to, (chunks) => Readable.from(countBytes(chunks))),
  );
  if (json) printJson({ path, transferred_bytes: transferredBytes });
}
