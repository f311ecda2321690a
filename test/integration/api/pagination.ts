import type { ApiClient } from "../../support/api-client.ts";

/** Follows `next_page` through a list and returns the IDs of its items. `path` must have a query string. */
export async function listIdsOnAllPages(berth: ApiClient, path: string): Promise<string[]> {
  const ids = [];
  let page = "";
  do {
    const { data, next_page } = await berth.call("GET", page ? `${path}&page=${page}` : path);
    ids.push(...data.map(({ id }) => id));
    page = next_page;
  } while (page !== null);
  return ids;
}
