/** Formats counts, sizes, durations and tables. */

const MAX_LISTED_NAMES = 5;
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB"];

/** Formats a count with a regular English noun, such as `1 file` or `2 files`. */
export const formatCount = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Lists the first `MAX_LISTED_NAMES` names, followed by the number of remaining ones. */
export function formatTruncatedList(names: string[]): string {
  const omittedCount = names.length - MAX_LISTED_NAMES;
  return names.slice(0, MAX_LISTED_NAMES).join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}

/** Formats a size in binary units, such as `512 B` or `1.5 MiB`. */
export function formatByteSize(bytes: number): string {
  const exponent = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** exponent).toFixed(exponent === 0 ? 0 : 1)} ${BYTE_UNITS[exponent]}`;
}

/** Formats a duration, such as `250 ms`, `1.5 s`, `2 min 5 s` or `1 h 30 min`. */
export function formatDuration(durationMs: number): string {
  if (durationMs < 1000) return `${Math.max(0, Math.round(durationMs))} ms`;
  if (durationMs < 60_000) return `${(durationMs / 1000).toFixed(1)} s`;
  const seconds = Math.floor(durationMs / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Formats the time between two ISO 8601 timestamps. Returns an empty string if either is null. */
export const formatElapsedTime = (startedAt: string | null, endedAt: string | null) =>
  startedAt && endedAt ? formatDuration(Date.parse(endedAt) - Date.parse(startedAt)) : "";

/** Formats `rows` as left-aligned columns. The first row is the header. */
export function formatTable(rows: string[][]): string {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((maxWidth, row) => Math.max(maxWidth, row[column]?.length ?? 0), 0),
  );
  const formatRow = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return rows.map((row) => formatRow(row).trimEnd()).join("\n");
}
