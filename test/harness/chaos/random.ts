import { createHash } from "node:crypto";

/** A deterministic random number generator. Each consumer forks its own, so that timing cannot change its sequence. */
export class SeededRandom {
  readonly #seed: string;
  #drawCount = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  /** Returns an independent generator, whose seed is derived from this seed and `name`. */
  fork(name: string): SeededRandom {
    return new SeededRandom(`${this.#seed}/${name}`);
  }

  /** Returns an integer from 0 up to, but not including, `bound`. */
  nextInt(bound: number): number {
    const digest = createHash("sha256")
      .update(`${this.#seed} ${this.#drawCount++}`)
      .digest();
    return digest.readUInt32BE() % bound;
  }

  pickItem<Item>(items: readonly Item[]): Item {
    const item = items[this.nextInt(items.length)];
    if (item === undefined) throw new Error("items must not be empty");
    return item;
  }

  /** Returns a shuffled copy of `items`. */
  shuffleItems<Item>(items: readonly Item[]): Item[] {
    const keyedItems = items.map((item) => ({ item, key: this.nextInt(2 ** 32) }));
    return keyedItems.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }
}
