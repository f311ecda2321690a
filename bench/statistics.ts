/** Measures durations, and prints their percentiles. */

/** The operation to measure. It can return a clean-up function, which is not timed. */
export type BenchmarkCase = (isWarmUp: boolean) => Promise<unknown>;

export type DurationsByCase = Record<string, number[]>;

/** Runs each case once in every iteration, after one warm-up iteration, and returns the durations in milliseconds. The order rotates. */
export async function measureCases(iterations: number, cases: Record<string, BenchmarkCase>): Promise<DurationsByCase> {
  const entries = Object.entries(cases);
  const durations: DurationsByCase = Object.fromEntries(entries.map(([name]) => [name, []]));
  for (let iteration = 0; iteration <= iterations; iteration++) {
    const firstIndex = iteration % entries.length;
    for (const [name, run] of [...entries.slice(firstIndex), ...entries.slice(0, firstIndex)]) {
      const start = performance.now();
      const cleanUp = await run(iteration === 0).catch((cause) =>
        Promise.reject(new Error(`${name} failed`, { cause })),
      );
      if (iteration > 0) durations[name]?.push(performance.now() - start);
      if (typeof cleanUp === "function") await cleanUp();
    }
  }
  return durations;
}

/** Returns the percentile `ratio` (0 to 1) of `values`, interpolated between the two nearest values. */
export function getPercentile(values: number[], ratio: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const rank = (sorted.length - 1) * ratio;
  const [below = Number.NaN, above = Number.NaN] = [sorted[Math.floor(rank)], sorted[Math.ceil(rank)]];
  return below + (above - below) * (rank % 1);
}

export const getMedian = (values: number[] = []) => getPercentile(values, 0.5);

export function printDurations(name: string, values: number[], suffix = ""): void {
  const formatPercentile = (ratio: number) => `${getPercentile(values, ratio).toFixed(1).padStart(8)} ms`;
  console.log(
    `  ${name.padEnd(30)} p50 ${formatPercentile(0.5)}   p95 ${formatPercentile(0.95)}   n=${String(values.length).padEnd(4)} ${suffix}`,
  );
}

/** Prints each case's durations, and its median relative to that of the last case. */
export function printComparison(title: string, durations: DurationsByCase): void {
  const base = getMedian(Object.values(durations).at(-1));
  console.log(`\n${title}`);
  for (const [name, values] of Object.entries(durations))
    printDurations(name, values, `${(getMedian(values) / base).toFixed(2)}x`);
}

export const formatCheckResult = (isMet: boolean, bound: string) => `${isMet ? "meets" : "MISSES"} ${bound}`;
