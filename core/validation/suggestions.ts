/** Builds "did you mean" suggestions for misspelled names. */

const MAX_INPUT_LENGTH = 64;
const MAX_EDIT_DISTANCE = 3;
const MIN_AFFIX_LENGTH = 3;

const normalizeName = (name: string) => name.toLowerCase().replace(/[-_ ]/g, "");

/** Returns the optimal string alignment distance: insertions, deletions, substitutions and adjacent transpositions. */
function computeEditDistance(a: string, b: string): number {
  let secondPreviousRow: number[] = [];
  let previousRow = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const isTransposition = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const costsBeforeEdit = [
        previousRow[j],
        row[j - 1],
        previousRow[j - 1],
        isTransposition ? secondPreviousRow[j - 2] : undefined,
      ];
      const matchCost = a[i - 1] === b[j - 1] ? (previousRow[j - 1] ?? Infinity) : Infinity;
      row.push(Math.min(matchCost, ...costsBeforeEdit.map((cost) => (cost ?? Infinity) + 1)));
    }
    [secondPreviousRow, previousRow] = [previousRow, row];
  }
  return previousRow[b.length] ?? 0;
}

const isPrefixOrSuffix = (affix: string, text: string) =>
  affix.length >= MIN_AFFIX_LENGTH && (text.startsWith(affix) || text.endsWith(affix));

/**
 * Returns the element of `names` that is most similar to `input`, ignoring case and separators. Prefers a small edit
 * distance, then a prefix or suffix match in either direction. Returns undefined if no name is similar.
 */
export function findClosestName(input: string, names: readonly string[]): string | undefined {
  if (input.length > MAX_INPUT_LENGTH) return undefined;
  const normalizedInput = normalizeName(input);
  const candidates = names
    .map((name) => {
      const normalizedName = normalizeName(name);
      return { name, normalizedName, distance: computeEditDistance(normalizedInput, normalizedName) };
    })
    .sort((a, b) => a.distance - b.distance);
  const maxDistance = Math.min(MAX_EDIT_DISTANCE, Math.floor(normalizedInput.length / 3));
  const closest =
    candidates.find(({ distance }) => distance <= maxDistance) ??
    candidates.find(
      ({ normalizedName }) =>
        isPrefixOrSuffix(normalizedInput, normalizedName) || isPrefixOrSuffix(normalizedName, normalizedInput),
    );
  return closest?.name;
}

/**
 * Returns ` (did you mean NAME?)` to append to an error message, or an empty string if no name is similar to `input`.
 */
export function formatSuggestion(input: string, names: readonly string[]): string {
  const name = findClosestName(input, names);
  return name ? ` (did you mean ${name}?)` : "";
}
