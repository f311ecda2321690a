import { parseQueryString } from "../../../api/http/query-string.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";
import { measureCpuMs } from "../cpu-time.ts";

/** Node.js's default limit on the size of the request line and headers. */
const MAX_QUERY_LENGTH = 16_384;

const valueArbitrary = buildTextArbitrary(["a", "[", "]", "{", '"', "\\", ",", "&", "=", "%", " ", "é"], {
  maxLength: 6,
});

test("round-trips scalars, arrays and maps", async () => {
  const listArbitrary = fc.array(valueArbitrary, { minLength: 2 });
  const mapArbitrary = fc.dictionary(valueArbitrary.filter(Boolean), valueArbitrary, {
    minKeys: 1,
    noNullPrototype: true,
  });
  await fc.assert(
    fc.property(valueArbitrary, listArbitrary, mapArbitrary, (scalar, list, metadata) => {
      const query = new URLSearchParams({ scalar });
      for (const item of list) query.append("list[]", item);
      for (const [key, value] of Object.entries(metadata)) query.append(`metadata[${key}]`, value);
      expect(parseQueryString(String(query))).toEqual({ scalar, list, metadata });
    }),
  );
});

test("does not replace or pollute a prototype for any input", async () => {
  const tokens = ["a", "[", "]", "[]", "&", "=", "%", "%ff", "__proto__", "[__proto__]", "constructor", "[length]"];
  const builtinPrototypes = [Object.prototype, Array.prototype, String.prototype, null];
  await fc.assert(
    fc.property(buildTextArbitrary(tokens), (text) => {
      const query = parseQueryString(text);
      for (const value of [query, ...Object.values(query)]) {
        expect(builtinPrototypes).toContain(Object.getPrototypeOf(value));
      }
      expect(Object.keys(Object.prototype)).toEqual([]);
    }),
    { numRuns: 2000 },
  );
});

test.each([
  ["an array", () => "a"],
  ["a map", (index: number) => `a[k${index.toString(36)}]`],
])("parses %s of the maximum length within 150 ms of CPU time", (_, formatParameter) => {
  const text = Array.from({ length: 8000 }, (_, index) => formatParameter(index)).join("&");
  expect(measureCpuMs(() => parseQueryString(text.slice(0, MAX_QUERY_LENGTH)))).toBeLessThan(150);
});
