import { ApiError, type ApiErrorCode } from "../../core/errors.ts";
import type { FileEntry } from "../../core/schemas/responses/files.ts";

type DirectoryEntry = Pick<FileEntry, "name" | "type" | "size_bytes">;

/** A subdirectory is skipped on these errors: it was removed after it was listed, or the caller may not read it. */
const SKIPPED_ERROR_CODES: ApiErrorCode[] = ["not_found", "forbidden", "command_denied", "invalid_request"];

/**
 * Yields the regular files under `directory`, depth first, sorted by path component.
 *
 * @param listDirectory Returns a directory's entries in ascending order. Called only for directories that are visited.
 * @param cursor The components of a path relative to `directory`. The walk starts after that path.
 */
export async function* walkFiles(
  listDirectory: (directory: string) => Promise<DirectoryEntry[]>,
  directory: string,
  order: "asc" | "desc",
  cursor: string[],
  isSubdirectory = false,
): AsyncGenerator<{ path: string; size_bytes: number }> {
  const entries = await listDirectory(directory).catch((error) => {
    if (isSubdirectory && error instanceof ApiError && SKIPPED_ERROR_CODES.includes(error.code)) return [];
    throw error;
  });
  const [cursorName, ...remainingCursor] = cursor;
  for (const { name, type, size_bytes } of order === "asc" ? entries : entries.toReversed()) {
    if (cursorName !== undefined && (order === "asc" ? name < cursorName : name > cursorName)) continue;
    const path = `${directory}/${name}`;
    const isOnCursorPath = name === cursorName;
    if (type === "directory") yield* walkFiles(listDirectory, path, order, isOnCursorPath ? remainingCursor : [], true);
    else if (type === "file" && !isOnCursorPath) yield { path, size_bytes };
  }
}
