/** Checks that a workload ten times as large takes at most ten times as long. */

import type { BenchmarkEnvironment } from "../environment.ts";
import { createBerthLauncher } from "../implementations/berth.ts";
import { type BenchmarkCase, formatCheckResult, getMedian, measureCases, printDurations } from "../statistics.ts";
import { createTimeToReadyCase } from "../time-to-ready.ts";
import type { Workload } from "../workload.ts";
import { buildLargeFile, buildSmallFiles, buildTrivialSteps, MB } from "../workload-builders.ts";

const FACTOR = 10;

const buildLogOutput = (kilobytes: number): Workload => ({
  steps: [`head -c ${kilobytes * 1000} < <(yes 'a line that a build might print'); echo done >/tmp/logged`],
  first: ["cat /tmp/logged", "done"],
});

export async function benchmarkGrowth(environment: BenchmarkEnvironment): Promise<void> {
  const berth = await environment.startBerth();
  // A list holds at most 1,000 entries. A log keeps its last 8 MiB, so it is measured on both sides of that.
  const kinds: [unit: string, base: number, buildWorkload: (size: number) => Workload][] = [
    ["steps", 100, buildTrivialSteps],
    ["files", 100, (count) => buildSmallFiles(count, berth.rootDir)],
    ["MB in one file", 30, (megabytes) => buildLargeFile(megabytes, berth.rootDir)],
    ["kB of log", 800, buildLogOutput],
    ["kB of log", (10 * MB) / 1000, buildLogOutput],
  ];
  console.log("\nTen times the input");
  for (const [unit, base, buildWorkload] of kinds) {
    const cases: Record<string, BenchmarkCase> = {};
    for (const size of [environment.scaleSize(base), environment.scaleSize(base) * FACTOR]) {
      const workload = buildWorkload(size);
      cases[`${size} ${unit}`] = await createTimeToReadyCase(await createBerthLauncher(berth, workload), workload);
    }
    const durations = await measureCases(environment.getIterations(3), cases);
    for (const [name, values] of Object.entries(durations)) printDurations(name, values);
    const [less, more] = Object.values(durations);
    const growth = getMedian(more) / getMedian(less);
    console.log(`  => ${growth.toFixed(1)} times as long; ${formatCheckResult(growth <= FACTOR, `at most ${FACTOR}`)}`);
  }
}
