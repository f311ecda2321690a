import { AhoCorasickMatcher, type MatchSpan } from "../../../core/masking/aho-corasick.ts";
import { buildTextArbitrary, fc } from "../../support/fast-check.ts";
import { measureCpuMs } from "../cpu-time.ts";

/** The reference implementation of `findMatches`. */
function findMatchesNaively(patterns: string[], text: string, matchedPrefixLength: number) {
  const spans: MatchSpan[] = matchedPrefixLength > 0 ? [[0, matchedPrefixLength]] : [];
  let partialMatchLength = 0;
  for (let index = 0; index < text.length; index++) {
    const suffix = text.slice(index);
    for (const pattern of patterns) {
      if (pattern.length > suffix.length && pattern.startsWith(suffix)) {
        partialMatchLength = Math.max(partialMatchLength, suffix.length);
      }
      if (!suffix.startsWith(pattern)) continue;
      const lastSpan = spans.at(-1);
      if (lastSpan && lastSpan[1] > index) lastSpan[1] = Math.max(lastSpan[1], index + pattern.length);
      else spans.push([index, index + pattern.length]);
    }
  }
  return { spans, partialMatchLength };
}

test("finds the same matches as a naive search", async () => {
  const alphabet = ["a", "b", "\0", "\xff"];
  const patternsArbitrary = fc.array(buildTextArbitrary(alphabet, { minLength: 1, maxLength: 5 }), { maxLength: 8 });
  const textArbitrary = buildTextArbitrary(alphabet, { maxLength: 40 });
  await fc.assert(
    fc.property(patternsArbitrary, textArbitrary, fc.nat(4), (patterns, text, maxPrefixLength) => {
      const matchedPrefixLength = Math.min(maxPrefixLength, text.length);
      expect(new AhoCorasickMatcher(patterns).findMatches(text, matchedPrefixLength)).toEqual(
        findMatchesNaively(patterns, text, matchedPrefixLength),
      );
    }),
    { numRuns: 3000 },
  );
});

test("searches text that has a partial match at every offset within 3 s of CPU time", () => {
  const patterns = Array.from({ length: 300 }, (_, index) => `${"a".repeat(500 + index)}b`);
  expect(measureCpuMs(() => new AhoCorasickMatcher(patterns).findMatches("a".repeat(100_000)))).toBeLessThan(3000);
});
