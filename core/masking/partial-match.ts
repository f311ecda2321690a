/** Returns the length of the longest suffix of `text` that is a proper prefix of `pattern`. */
export function getPartialMatchLength(text: string, pattern: string): number {
  const firstChar = pattern.charAt(0);
  let index = text.indexOf(firstChar, text.length - pattern.length + 1);
  while (index >= 0) {
    if (pattern.startsWith(text.slice(index))) return text.length - index;
    index = text.indexOf(firstChar, index + 1);
  }
  return 0;
}
