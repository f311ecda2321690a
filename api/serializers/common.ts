/** The serializers in this directory convert stored objects to the native API's responses, without confidential values. */
import type { Page } from "../../core/schemas/responses/common.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../core/timestamps.ts";
import type { RowPage } from "../../store/database/pagination.ts";

export function serializePage<Row, Item>({ rows, next }: RowPage<Row>, serializeRow: (row: Row) => Item): Page<Item> {
  return { data: rows.map(serializeRow), next_page: next };
}

export function serializeArchivableTimestamps(row: {
  created_at: number;
  updated_at: number;
  archived_at: number | null;
}) {
  return {
    created_at: formatTimestamp(row.created_at),
    updated_at: formatTimestamp(row.updated_at),
    archived_at: formatOptionalTimestamp(row.archived_at),
  };
}

/** Returns the first `limit` items as a page. If more remain, the cursor is the ID of the page's last item. */
export function takePage<Item extends { id: string }>(items: Item[], limit: number): Page<Item> {
  const data = items.slice(0, limit);
  return { data, next_page: items.length > limit ? (data.at(-1)?.id ?? null) : null };
}
