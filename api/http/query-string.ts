/** Far more parameters than any route accepts. */
const MAX_QUERY_PARAMS = 200;

/** The SDKs' types allow null for these parameters, and the SDKs send null as an empty value. */
const NULLABLE_PARAMS = ["page", "limit", "ids", "path"];

/** Parses a query string as the vendors' SDKs write it: `a[]=1&a[]=2` is an array, and `a[key]=1` is an object. */
export function parseQueryString(queryString: string): Record<string, unknown> {
  const pairs = [...new URLSearchParams(queryString)];
  // This runs before authentication and must not throw. The route rejects the placeholder as an unknown parameter.
  if (pairs.length > MAX_QUERY_PARAMS) return { [`a query of more than ${MAX_QUERY_PARAMS} parameters`]: "" };
  const query = new Map<string, unknown>();
  for (const [key, value] of pairs) {
    if (value === "" && NULLABLE_PARAMS.includes(key)) continue;
    const [, name = key, nestedKey] = /^([^[]+)\[(.*)\]$/s.exec(key) ?? [];
    const previousValue = query.get(name);
    if (nestedKey) query.set(name, { ...(typeof previousValue === "object" ? previousValue : {}), [nestedKey]: value });
    else query.set(name, previousValue === undefined ? value : [previousValue, value].flat());
  }
  return Object.fromEntries(query);
}
