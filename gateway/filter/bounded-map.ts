/** Sets `key` as the map's newest entry, and evicts the oldest entry if the map then has more than `maxSize`. */
export function setAndEvictOldest<Value>(map: Map<string, Value>, key: string, value: Value, maxSize: number): void {
  map.delete(key);
  map.set(key, value);
  const [oldestKey = ""] = map.keys();
  if (map.size > maxSize) map.delete(oldestKey);
}
