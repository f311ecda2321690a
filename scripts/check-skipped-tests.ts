/** `node scripts/check-skipped-tests.ts RESULTS_FILE`: fails if Jest's `--json` output has a test that did not run. */
import { readFileSync } from "node:fs";
import { relative } from "node:path";
import { z } from "zod";

const jestResultsSchema = z.object({
  testResults: z.array(
    z.object({ name: z.string(), assertionResults: z.array(z.object({ fullName: z.string(), status: z.string() })) }),
  ),
});

const [resultsPath] = z.tuple([z.string()]).parse(process.argv.slice(2));
const { testResults } = jestResultsSchema.parse(JSON.parse(readFileSync(resultsPath, "utf8")));
const skippedTests = testResults.flatMap(({ name, assertionResults }) =>
  assertionResults
    .filter(({ status }) => status !== "passed" && status !== "failed")
    .map(({ fullName, status }) => `  ${relative(".", name)}: ${fullName} (${status})\n`),
);

if (skippedTests.length > 0) {
  process.stderr.write(`CI must run every test, and ${skippedTests.length} did not run:\n${skippedTests.join("")}`);
  process.exitCode = 1;
}
