/** The `read_file` tool, which returns a byte range of a file, or the entries of a directory. */
import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { ApiError } from "../../core/errors.ts";
import { DEFAULT, MAX } from "../../core/limits.ts";
import { fileFields } from "../../core/schemas/processes.ts";
import type { RouteContext } from "../http/route.ts";
import { listSandboxFiles, readSandboxFile } from "../services/agent/files.ts";

export const readFileInputSchema = z.strictObject({
  path: fileFields.path,
  offset: z.int().min(0).default(0).describe("The offset of the first byte to return"),
  limit: z
    .int()
    .min(1)
    .max(MAX.outputBytes)
    .default(DEFAULT.outputBytes)
    .describe("The maximum number of bytes to return"),
});

type ReadFileInput = z.output<typeof readFileInputSchema>;

/**
 * Returns `bytes` if it is valid UTF-8, and `undefined` if it is binary. Truncation can split a character, so up to
 * three trailing bytes of a truncated range are dropped if that leaves valid, non-empty text.
 */
function findUtf8Prefix(bytes: Buffer, isTruncated: boolean): Buffer | undefined {
  if (!isTruncated) return isUtf8(bytes) ? bytes : undefined;
  return [0, 1, 2, 3]
    .map((droppedByteCount) => bytes.subarray(0, bytes.length - droppedByteCount))
    .find((prefix) => prefix.length > 0 && isUtf8(prefix));
}

async function readFileRange(context: RouteContext, { path, offset, limit }: ReadFileInput) {
  const chunks: Buffer[] = [];
  let bytesRead = 0;
  for await (const chunk of await readSandboxFile(context, path)) {
    if (bytesRead + chunk.length > offset) chunks.push(chunk.subarray(Math.max(0, offset - bytesRead)));
    bytesRead += chunk.length;
    if (bytesRead > offset + limit) break;
  }
  const isTruncated = bytesRead > offset + limit;
  const rangeBytes = Buffer.concat(chunks).subarray(0, limit);
  const textBytes = findUtf8Prefix(rangeBytes, isTruncated);
  const encoding = textBytes ? "utf8" : "base64";
  const contentBytes = textBytes ?? rangeBytes;
  return {
    path,
    content: contentBytes.toString(encoding),
    encoding,
    truncated: isTruncated,
    ...(isTruncated && { next_offset: offset + contentBytes.length }),
  };
}

/** Returns a range of the file at `input.path` or, if that is a directory, its entries. */
export async function readFileOrDirectory(context: RouteContext, input: ReadFileInput) {
  try {
    return await readFileRange(context, input);
  } catch (error) {
    if (!(error instanceof ApiError && error.code === "is_directory")) throw error;
    return { path: input.path, entries: await listSandboxFiles(context, input.path) };
  }
}
