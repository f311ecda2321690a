/** Cursor pagination by `id`, and the filters that list queries share. */
import { type SelectQueryBuilder, sql } from "kysely";

/** A cursor is an ID, and its page starts after that ID. With this prefix, its page ends before that ID. */
const BACKWARD_CURSOR_PREFIX = "before-";

const COMPARISON_OPERATORS = [
  ["gt", ">"],
  ["gte", ">="],
  ["lt", "<"],
  ["lte", "<="],
] as const;

export interface PageRequest {
  limit: number;
  /** The `next` or `previous` cursor of another page. */
  page?: string | undefined;
  order: "asc" | "desc";
}

export interface ListRequest extends PageRequest {
  include_archived?: boolean | undefined;
  /** Bounds in epoch milliseconds. */
  created_at?: Partial<Record<(typeof COMPARISON_OPERATORS)[number][0], number>> | undefined;
}

/** One page of rows, with the cursors of the adjacent pages. */
export interface RowPage<Item> {
  rows: Item[];
  next: string | null;
  previous?: string | null;
}

/** Executes `query` for one page, ordered by `id`. */
export async function readPage<Schema, Table extends keyof Schema, Item extends { id: string }>(
  query: SelectQueryBuilder<Schema, Table, Item>,
  { limit, page: cursor, order }: PageRequest,
): Promise<RowPage<Item>> {
  const idColumn = sql.ref<string>("id");
  const isBackward = cursor?.startsWith(BACKWARD_CURSOR_PREFIX) ?? false;
  const isAscending = (order === "asc") !== isBackward;
  const boundedQuery = cursor
    ? query.where(idColumn, isAscending ? ">" : "<", cursor.replace(BACKWARD_CURSOR_PREFIX, ""))
    : query;
  const fetchedRows = await boundedQuery
    .orderBy(idColumn, isAscending ? "asc" : "desc")
    .limit(limit + 1)
    .execute();
  const hasMore = fetchedRows.length > limit;
  const rows = isBackward ? fetchedRows.slice(0, limit).reverse() : fetchedRows.slice(0, limit);
  const hasPreviousPage = isBackward ? hasMore : Boolean(cursor);
  const hasNextPage = isBackward || hasMore;
  return {
    rows,
    next: hasNextPage ? (rows.at(-1)?.id ?? null) : null,
    previous: hasPreviousPage && rows[0] ? BACKWARD_CURSOR_PREFIX + rows[0].id : null,
  };
}

/** Restricts `query` to the rows whose `created_at` is within `bounds`. */
export function filterByCreationTime<Schema, Table extends keyof Schema, Item>(
  query: SelectQueryBuilder<Schema, Table, Item>,
  bounds: ListRequest["created_at"] = {},
): SelectQueryBuilder<Schema, Table, Item> {
  let filteredQuery = query;
  for (const [name, operator] of COMPARISON_OPERATORS) {
    const time = bounds[name];
    if (time !== undefined) filteredQuery = filteredQuery.where(sql.ref<number>("created_at"), operator, time);
  }
  return filteredQuery;
}

/** Like `readPage`, but also applies the request's `include_archived` and `created_at` filters. */
export function readFilteredPage<Schema, Table extends keyof Schema, Item extends { id: string }>(
  query: SelectQueryBuilder<Schema, Table, Item>,
  request: ListRequest,
): Promise<RowPage<Item>> {
  const visibleRows = request.include_archived ? query : query.where(sql.ref("archived_at"), "is", null);
  return readPage(filterByCreationTime(visibleRows, request.created_at), request);
}
