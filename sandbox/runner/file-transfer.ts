/** Transfers files to and from a running sandbox. Its own processes do the I/O, so its user's permissions apply. */
import { PassThrough, type Readable } from "node:stream";
import { ApiError, createValidationError } from "../../core/errors.ts";
import { getParentPath, resolvePath } from "../../core/exec/paths.ts";
import type { FileEntry } from "../../core/schemas/responses/files.ts";
import { hasDiskFullMessage } from "../../core/session/failure-diagnosis.ts";
import { formatTimestamp } from "../../core/timestamps.ts";
import { generateRandomHex } from "../../platform/crypto.ts";
import { loadShellScript } from "../shell-scripts.ts";
import { readStreamTail, waitForFirstOutput } from "../streams.ts";
import type { SandboxShell } from "./sandbox-shell.ts";

/** `file-transfer.sh` prints this on stderr when a transfer has succeeded. */
const SUCCESS_MARKER = "berth-done\n";
const TEMP_FILE_PREFIX = ".berth-draft-";
const TEMP_FILE_PATTERN = new RegExp(`${RegExp.escape(TEMP_FILE_PREFIX)}\\w+`, "g");
/** By the file type bits of `st_mode`. */
const FILE_TYPES: Record<number, FileEntry["type"]> = { 8: "file", 4: "directory", 10: "symlink" };

function createTransferError(stderr: string): ApiError {
  const cause = stderr.trim().split("\n").slice(-3).join("; ").replace(TEMP_FILE_PATTERN, "…");
  if (!cause) return new ApiError("unavailable", "The connection to the sandbox closed during the transfer.");
  if (hasDiskFullMessage(cause)) return new ApiError("disk_full", `path: ${cause}`, "path");
  return /denied|read-only|not permitted/i.test(cause)
    ? new ApiError("forbidden", `path: ${cause}`, "path")
    : createValidationError("path", cause);
}

/** Returns `file`, `directory`, `special`, `unreadable` or `absent`. */
async function getPathType(shell: SandboxShell, path: string): Promise<string> {
  return (await shell.readOutput("berth_print_path_type", path)).trim();
}

async function assertPathType(shell: SandboxShell, path: string, expectedType: "file" | "directory"): Promise<void> {
  const type = await getPathType(shell, path);
  if (type === expectedType) return;
  if (type === "absent") throw new ApiError("not_found", `path: ${path} does not exist`, "path");
  if (type === "unreadable") throw new ApiError("forbidden", `path: the session's user may not read ${path}`, "path");
  if (type === "directory")
    throw new ApiError("is_directory", `path: ${path} is a directory; use format=list or format=tar`, "path");
  throw createValidationError("path", `${path} is not a ${expectedType === "file" ? "regular file" : "directory"}`);
}

function spawnTransfer(shell: SandboxShell, functionName: string, path: string) {
  return shell.spawn(["/bin/sh", "-c", `${loadShellScript("file-transfer")}\n${functionName} "$1"`, "berth", path]);
}

/** Lists the entries of a directory, sorted by name. */
export async function listSandboxDirectory(shell: SandboxShell, path: string): Promise<FileEntry[]> {
  await assertPathType(shell, path, "directory");
  const { exitCode, output } = await shell.runCommand("berth_list_directory", path);
  if (exitCode !== 0) throw createTransferError(output.toString());
  const matches = output.toString().matchAll(/([0-9a-f]{1,8}) (\d{1,18}) (-?\d{1,12}) \.\/([^/]+)\/\n/g);
  return [...matches]
    .map(([, hexMode = "", size, modifiedSeconds, name = ""]) => {
      const mode = Number.parseInt(hexMode, 16);
      return {
        name,
        type: FILE_TYPES[mode >> 12] ?? "other",
        size_bytes: Number(size),
        mode: (mode & 0o7777).toString(8).padStart(4, "0"),
        modified_at: formatTimestamp(Number(modifiedSeconds) * 1000),
      };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Streams a file or, with `isTar`, a directory as a tar archive. An incomplete stream emits an error, not `end`. */
export async function readSandboxPath(shell: SandboxShell, path: string, isTar: boolean): Promise<Readable> {
  await assertPathType(shell, path, isTar ? "directory" : "file");
  const streams = await spawnTransfer(shell, isTar ? "berth_send_tar" : "berth_send_file", path);
  const stderrPromise = readStreamTail(streams.stderr);
  const body = new PassThrough().on("close", () => streams.close());
  streams.stdout.pipe(body, { end: false });
  streams.stdout.on("end", async () => {
    const stderr = await stderrPromise;
    if (stderr.endsWith(SUCCESS_MARKER)) body.end();
    else body.destroy(createTransferError(stderr));
  });
  return body;
}

/** Pipes `body` to a shell function, and returns the number of bytes. Throws unless both sides completed. */
async function uploadStream(shell: SandboxShell, functionName: string, path: string, body: Readable): Promise<number> {
  const streams = await spawnTransfer(shell, functionName, path);
  const outputPromise = Promise.all([readStreamTail(streams.stderr), readStreamTail(streams.stdout)]);
  await waitForFirstOutput(streams.stdout);
  let sizeBytes = 0;
  let isComplete = false;
  body.on("data", (chunk: Buffer) => (sizeBytes += chunk.length)).on("end", () => (isComplete = true));
  body.once("close", () => isComplete || streams.close()).pipe(streams.stdin);
  if (body.destroyed && !isComplete) streams.close();
  const [stderr] = await outputPromise;
  streams.close();
  if (!stderr.endsWith(SUCCESS_MARKER) || !isComplete) throw createTransferError(stderr.replace(SUCCESS_MARKER, ""));
  return sizeBytes;
}

/** Extracts a tar archive into the directory `path`, which is created if necessary. Returns the archive's size. */
export function extractTarToSandbox(shell: SandboxShell, path: string, body: Readable): Promise<number> {
  return uploadStream(shell, "berth_receive_tar", path, body);
}

/** Writes a file atomically, and returns its size in bytes. Without `mode`, an existing file keeps its mode. */
export async function writeFileToSandbox(
  shell: SandboxShell,
  path: string,
  mode: number | undefined,
  body: Readable,
): Promise<number> {
  const type = await getPathType(shell, path);
  if (type === "directory" || type === "special") throw createValidationError("path", `${path} is not a regular file`);
  const tempPath = resolvePath(getParentPath(path), TEMP_FILE_PREFIX + generateRandomHex());
  try {
    const sizeBytes = await uploadStream(shell, "berth_receive_temp_file", tempPath, body);
    const octalMode = mode?.toString(8) ?? "";
    const { exitCode, output } = await shell.runCommand("berth_commit_temp_file", tempPath, sizeBytes, path, octalMode);
    if (exitCode !== 0) throw createTransferError(output.toString());
    return sizeBytes;
  } catch (error) {
    await shell.runCommand("rm", "-f", tempPath).catch(() => {});
    throw error;
  }
}
