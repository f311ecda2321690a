import { chooseEntriesToEvict } from "../../../core/cache/eviction.ts";
import { fc } from "../../support/fast-check.ts";

const HOUR_MS = 3_600_000;
const NOW = 0;

const entriesArbitrary = fc.array(
  fc.record({
    size_bytes: fc.nat(10),
    used_at: fc.nat(5),
    expires_at: fc.constantFrom(NOW + HOUR_MS, NOW - HOUR_MS / 2, NOW - 2 * HOUR_MS),
    isInUse: fc.boolean(),
  }),
);

/** Entries that form a binary tree of layers: the parent of entry `index` is entry `index >> 1`. */
const layeredEntriesArbitrary = entriesArbitrary.map((entries) =>
  entries.map((entry, index) => ({
    ...entry,
    stage_image: `${index}`,
    base_image: index > 1 ? `${index >> 1}` : null,
  })),
);

const sumSizes = (entries) => entries.reduce((sum, { size_bytes }) => sum + size_bytes, 0);
/** Returns true if the entry expired more than the grace period of one hour ago. */
const isStale = ({ expires_at }) => expires_at < NOW - HOUR_MS;

/** Asserts that `check` passes for the eviction result of any entries and any budget. */
function assertForAllEvictions(check, arbitrary = entriesArbitrary) {
  return fc.assert(
    fc.property(arbitrary, fc.nat(50), (entries, budgetBytes) => {
      const evicted = chooseEntriesToEvict(entries, budgetBytes, NOW);
      check({ evicted, retained: entries.filter((entry) => !evicted.includes(entry)), budgetBytes });
    }),
  );
}

test("never evicts an entry that is in use", () =>
  assertForAllEvictions(({ evicted }) => {
    expect(evicted.filter(({ isInUse }) => isInUse)).toEqual([]);
  }));

test("exceeds the budget only when every retained entry is in use", () =>
  assertForAllEvictions(({ retained, budgetBytes }) => {
    expect(retained.filter(({ isInUse }) => !isInUse && sumSizes(retained) > budgetBytes)).toEqual([]);
  }));

test("evicts every unused entry that expired over an hour ago", () =>
  assertForAllEvictions(({ retained }) => {
    expect(retained.filter((entry) => !entry.isInUse && isStale(entry))).toEqual([]);
  }));

test("evicts no more entries than the budget requires", () =>
  assertForAllEvictions(({ evicted, retained, budgetBytes }) => {
    const lastEvicted = evicted.findLast((entry) => !isStale(entry));
    fc.pre(lastEvicted !== undefined);
    expect(sumSizes([...retained, lastEvicted])).toBeGreaterThan(budgetBytes);
  }));

test("evicts the least recently used entries first", () =>
  assertForAllEvictions(({ evicted, retained }) => {
    const lastEvicted = evicted.findLast((entry) => !isStale(entry));
    fc.pre(lastEvicted !== undefined);
    expect(retained.filter(({ isInUse, used_at }) => !isInUse && used_at < lastEvicted.used_at)).toEqual([]);
  }));

test("never evicts the parent layer of a retained entry", () =>
  assertForAllEvictions(({ evicted, retained }) => {
    const parentImages = retained.map(({ base_image }) => base_image);
    expect(evicted.filter(({ stage_image }) => parentImages.includes(stage_image))).toEqual([]);
  }, layeredEntriesArbitrary));
