const ALPHABET_SIZE = 256;

/** A range of offsets. `end` is exclusive. */
export type MatchSpan = [start: number, end: number];

/**
 * Finds many patterns in one pass with an Aho-Corasick automaton, in time linear in the length of the text. Unlike most
 * implementations, it reports a partial match at the end of the text, which streaming needs. All strings are latin1.
 *
 * The trie is stored in parallel arrays indexed by node. Node 0 is the root, and 0 also means "no node".
 */
export class AhoCorasickMatcher {
  readonly maxPatternLength: number;
  /** The root's children, indexed by byte. Other nodes keep their children in a linked list. */
  readonly #rootChildren = new Int32Array(ALPHABET_SIZE);
  /** The byte on the edge from the node's parent. */
  readonly #edgeByte: Uint8Array;
  readonly #firstChild: Int32Array;
  readonly #nextSibling: Int32Array;
  /** The node of the longest proper suffix that is also in the trie. */
  readonly #failureLink: Int32Array;
  /** The length of the longest pattern that ends at the node, or 0. */
  readonly #matchLength: Int32Array;
  readonly #depth: Int32Array;

  constructor(patterns: readonly string[]) {
    const maxNodeCount = patterns.reduce((sum, pattern) => sum + pattern.length, 1);
    this.maxPatternLength = patterns.reduce((max, pattern) => Math.max(max, pattern.length), 0);
    this.#edgeByte = new Uint8Array(maxNodeCount);
    this.#firstChild = new Int32Array(maxNodeCount);
    this.#nextSibling = new Int32Array(maxNodeCount);
    this.#failureLink = new Int32Array(maxNodeCount);
    this.#matchLength = new Int32Array(maxNodeCount);
    this.#depth = new Int32Array(maxNodeCount);

    // Breadth-first insertion: the target of a failure link has a smaller depth, so it is complete before it is needed.
    let lastNode = 0;
    let cursors = patterns.map((pattern) => ({ pattern, node: 0 }));
    for (let depth = 0; cursors.length > 0; depth++) {
      cursors = cursors.filter(({ pattern }) => pattern.length > depth);
      for (const cursor of cursors) {
        const byte = cursor.pattern.charCodeAt(depth);
        cursor.node = this.#findChild(cursor.node, byte) || this.#addChild(cursor.node, byte, ++lastNode);
        if (cursor.pattern.length === depth + 1) this.#matchLength[cursor.node] = depth + 1;
      }
    }
  }

  /**
   * Returns the matches in `text` in order, with overlapping ones merged. `partialMatchLength` is the length of the
   * longest suffix of `text` that is a proper prefix of a pattern.
   *
   * @param matchedPrefixLength The number of leading characters to treat as a match.
   */
  findMatches(text: string, matchedPrefixLength = 0): { spans: MatchSpan[]; partialMatchLength: number } {
    const spans: MatchSpan[] = matchedPrefixLength > 0 ? [[0, matchedPrefixLength]] : [];
    let node = 0;
    for (let index = 0; index < text.length; index++) {
      node = this.#getNextNode(node, text.charCodeAt(index));
      const matchLength = this.#matchLength[node];
      if (!matchLength) continue;
      const span: MatchSpan = [index + 1 - matchLength, index + 1];
      for (let previous = spans.at(-1); previous && previous[1] > span[0]; previous = spans.at(-1)) {
        span[0] = Math.min(span[0], previous[0]);
        span[1] = Math.max(span[1], previous[1]);
        spans.pop();
      }
      spans.push(span);
    }
    while (node && !this.#firstChild[node]) node = this.#failureLink[node] ?? 0;
    return { spans, partialMatchLength: this.#depth[node] ?? 0 };
  }

  #findChild(node: number, byte: number): number {
    if (node === 0) return this.#rootChildren[byte] ?? 0;
    let child = this.#firstChild[node] ?? 0;
    while (child && this.#edgeByte[child] !== byte) child = this.#nextSibling[child] ?? 0;
    return child;
  }

  /** The automaton's transition function: follows failure links until a node has a child for `byte`. */
  #getNextNode(startNode: number, byte: number): number {
    for (let node = startNode; ; node = this.#failureLink[node] ?? 0) {
      const child = this.#findChild(node, byte);
      if (child || node === 0) return child;
    }
  }

  #addChild(parent: number, byte: number, node: number): number {
    const failureLink = parent === 0 ? 0 : this.#getNextNode(this.#failureLink[parent] ?? 0, byte);
    this.#edgeByte[node] = byte;
    this.#depth[node] = (this.#depth[parent] ?? 0) + 1;
    this.#failureLink[node] = failureLink;
    this.#matchLength[node] = this.#matchLength[failureLink] ?? 0;
    this.#nextSibling[node] = this.#firstChild[parent] ?? 0;
    this.#firstChild[parent] = node;
    if (parent === 0) this.#rootChildren[byte] = node;
    return node;
  }
}
