/** Formats epoch milliseconds as an RFC 3339 timestamp in UTC. */
export const formatTimestamp = (epochMs: number) => new Date(epochMs).toISOString();

/** Like `formatTimestamp`, but returns null for null. */
export const formatOptionalTimestamp = (epochMs: number | null) => (epochMs === null ? null : formatTimestamp(epochMs));
