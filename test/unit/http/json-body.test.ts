import { parseJsonBody } from "../../../api/http/json-body.ts";
import { MAX } from "../../../core/limits.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";

/** Builds an arbitrary for nested arrays and objects whose strings contain brackets, quotes and backslashes. */
function buildNestedValueArbitrary(minDepth: number, maxDepth: number) {
  const stringArbitrary = buildTextArbitrary(["a", "[", "]", "{", '"', "\\", ",", " ", "é"], { maxLength: 6 });
  return fc
    .array(fc.tuple(fc.boolean(), stringArbitrary), { minLength: minDepth, maxLength: maxDepth })
    .map((levels) =>
      levels.reduce<unknown>((child, [isArray, text]) => (isArray ? [text, child] : { [text]: child }), 0),
    );
}

const buildErrorMatcher = (message: RegExp) =>
  expect.objectContaining({ code: "invalid_request", message: expect.stringMatching(message) });

function isValidJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

test("parses a body that is nested up to the maximum depth", async () => {
  await fc.assert(
    fc.property(buildNestedValueArbitrary(MAX.nestingDepth - 2, MAX.nestingDepth), (value) => {
      expect(parseJsonBody(JSON.stringify(value))).toEqual(value);
    }),
  );
});

test("rejects a body that is nested beyond the maximum depth", async () => {
  await fc.assert(
    fc.property(buildNestedValueArbitrary(MAX.nestingDepth + 1, MAX.nestingDepth + 2), (value) => {
      expect(() => parseJsonBody(JSON.stringify(value))).toThrow(buildErrorMatcher(/must be nested at most/));
    }),
  );
});

test("rejects malformed JSON without quoting it in the message", async () => {
  const tokens = ["{", "}", "[", "]", '"', "\\", ":", ",", "1", "\n", "made-up", " at position 1", "\uFEFF"];
  // The parser accepts a byte order mark and a blank body.
  const malformedJsonArbitrary = buildTextArbitrary(tokens).filter(
    (text) => text.trim() !== "" && !isValidJson(text.replace(/^\uFEFF/, "")),
  );
  await fc.assert(
    fc.property(malformedJsonArbitrary, (text) => {
      expect(() => parseJsonBody(text)).toThrow(buildErrorMatcher(/^body: is not valid JSON( at position \d+)?$/));
    }),
    { numRuns: 2000 },
  );
});
