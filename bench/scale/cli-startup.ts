/** Measures the start-up time of the `berth` command. */
import { CLI_PATH, runOrThrow } from "../../test/support/processes.ts";
import type { BenchmarkEnvironment } from "../environment.ts";
import { formatCheckResult, getPercentile, measureCases, printComparison } from "../statistics.ts";

const MAX_P95_MS = 150;

export async function benchmarkCliStartup(environment: BenchmarkEnvironment): Promise<void> {
  const durations = await measureCases(environment.getIterations(30), {
    "berth --help": () => runOrThrow(process.execPath, [CLI_PATH, "--help"]),
    "Node.js, empty script": () => runOrThrow(process.execPath, ["-e", ""]),
  });
  printComparison("CLI start-up", durations);
  console.log(
    `  => ${formatCheckResult(getPercentile(durations["berth --help"] ?? [], 0.95) <= MAX_P95_MS, `${MAX_P95_MS} ms at p95`)}`,
  );
}
