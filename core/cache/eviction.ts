/** The eviction policy for the cached stages on one engine. */

/** How long an entry is retained after it expires. A session with a larger `cache_ttl_seconds` can still use it. */
const EXPIRY_GRACE_PERIOD_MS = 3600 * 1000;

/** A cache entry. Timestamps are epoch milliseconds. */
export interface EvictionCandidate {
  size_bytes: number;
  stage_image: string | null;
  /** The `stage_image` of the parent layer. */
  base_image: string | null;
  used_at: number;
  expires_at: number;
  isInUse: boolean;
}

/**
 * Returns the entries to evict, in order: those past their grace period, then the least recently used until the total
 * size is within `budgetBytes`. Skips entries in use, and parents of retained entries, because evicting those frees no
 * space.
 */
export function chooseEntriesToEvict<Entry extends EvictionCandidate>(
  entries: Entry[],
  budgetBytes: number,
  now: number,
): Entry[] {
  const isStale = ({ expires_at }: Entry) => expires_at + EXPIRY_GRACE_PERIOD_MS < now;
  const retained = entries.toSorted((a, b) => Number(isStale(b)) - Number(isStale(a)) || a.used_at - b.used_at);
  const evicted: Entry[] = [];
  let totalBytes = entries.reduce((sum, { size_bytes }) => sum + size_bytes, 0);
  while (true) {
    const parentImages = new Set(retained.flatMap(({ base_image }) => base_image ?? []));
    const isOverBudget = totalBytes > budgetBytes;
    const nextEntry = retained.find(
      (entry) => !entry.isInUse && !parentImages.has(entry.stage_image ?? "") && (isOverBudget || isStale(entry)),
    );
    if (!nextEntry) return evicted;
    evicted.push(...retained.splice(retained.indexOf(nextEntry), 1));
    totalBytes -= nextEntry.size_bytes;
  }
}
