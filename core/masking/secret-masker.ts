import { AhoCorasickMatcher } from "./aho-corasick.ts";
import { listSecretEncodings } from "./secret-encodings.ts";

const MASK = "***";

/** Replaces secrets and their common encodings in a chunked stream. All strings are latin1: one character per byte. */
export class SecretMasker {
  readonly #secrets: readonly string[];
  #matcher: AhoCorasickMatcher | undefined;

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets;
  }

  /**
   * Masks the first `consumed` characters of `chunk` and returns them as `text`. The remaining characters may be the
   * start of a secret, so the caller must prepend them to the next chunk.
   *
   * @param options.last True at the end of the stream: the whole chunk is consumed.
   * @param options.afterGap True if output before `chunk` was dropped, so that it may start in the middle of a secret.
   */
  maskChunk(chunk: string, { last = false, afterGap = false } = {}): { text: string; consumed: number } {
    if (this.#secrets.length === 0) return { text: chunk, consumed: chunk.length };
    this.#matcher ??= new AhoCorasickMatcher([...new Set(this.#secrets.flatMap(listSecretEncodings))]);
    const matchedPrefixLength = afterGap ? Math.min(this.#matcher.maxPatternLength - 1, chunk.length) : 0;
    const { spans, partialMatchLength } = this.#matcher.findMatches(chunk, matchedPrefixLength);
    let consumed = last ? chunk.length : chunk.length - partialMatchLength;
    let text = "";
    let offset = 0;
    for (const [start, end] of spans) {
      if (end > consumed) {
        consumed = Math.min(consumed, start);
        break;
      }
      text += chunk.slice(offset, start) + MASK;
      offset = end;
    }
    return { text: text + chunk.slice(offset, consumed), consumed };
  }
}
