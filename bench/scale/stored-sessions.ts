/** Measures get and list requests with a large number of stored sessions. */
import { randomInt } from "node:crypto";
import { DEFAULT } from "../../core/limits.ts";
import { withNewApiKey } from "../../test/support/api-keys.ts";
import {
  cloneSession,
  formatCloneId,
  formatCloneNumber,
  UNIQUE_METADATA_KEY,
} from "../../test/support/session-clones.ts";
import type { BenchmarkEnvironment } from "../environment.ts";
import { waitForSandboxCount } from "../implementations/berth.ts";
import { formatCheckResult, getPercentile, measureCases, printDurations } from "../statistics.ts";
import { buildTrivialSteps } from "../workload-builders.ts";

const MAX_P95_MS = 20;
const PAGE_SIZE = DEFAULT.pageSize;

export async function benchmarkStoredSessions(environment: BenchmarkEnvironment): Promise<void> {
  const berth = await environment.startBerth();
  const count = environment.scaleSize(100_000);
  const config = { setup_commands: buildTrivialSteps(3).steps };
  const original = await berth.createReadySession({
    config,
    metadata: { team: "search", [UNIQUE_METADATA_KEY]: "original" },
  });
  await berth.call("DELETE", `sessions/${original.id}`);
  await waitForSandboxCount(berth);
  await cloneSession(berth, original.id, count);
  const user = await withNewApiKey(berth, { owner: "new-user", role: "user" });
  await user.createReadySession({ config });

  const createListCase =
    (query: () => string, expected: number, caller = berth) =>
    async () => {
      const { data } = await caller.call("GET", `sessions?${query()}`);
      if (data.length !== expected) throw new Error(`${query()} listed ${data.length} sessions, not ${expected}.`);
    };
  const getRandomIndex = () => randomInt(PAGE_SIZE, count);
  const buildUniqueMetadataFilter = () => `metadata[${UNIQUE_METADATA_KEY}]=${formatCloneNumber(getRandomIndex())}`;
  const durations = await measureCases(environment.getIterations(200), {
    get: () => berth.getSession({ id: formatCloneId(getRandomIndex()) }),
    createListCase: createListCase(() => "", PAGE_SIZE),
    "list, a later page": createListCase(() => `page=${formatCloneId(getRandomIndex())}`, PAGE_SIZE),
    "list, by a user with one": createListCase(() => "", 1, user),
    "phase: one match": createListCase(() => "phase=ready", 1),
    "phase: nearly all match": createListCase(() => "phase=terminated", PAGE_SIZE),
    "two phases: none match": createListCase(() => "phase[]=failed&phase[]=uncertain", 0),
    "host: all match": createListCase(() => `host=${original.sandbox?.host}`, PAGE_SIZE),
    "host: none match": createListCase(() => "host=absent", 0),
    "metadata: one match": createListCase(buildUniqueMetadataFilter, 1),
    "metadata: nearly all match": createListCase(() => "metadata[team]=search", PAGE_SIZE),
    "metadata: both filters": createListCase(() => `metadata[team]=search&${buildUniqueMetadataFilter()}`, 1),
  });
  console.log(`\nReads with ${count} stored sessions`);
  for (const [name, values] of Object.entries(durations)) {
    printDurations(
      name,
      values,
      formatCheckResult(getPercentile(values, 0.95) < MAX_P95_MS, `${MAX_P95_MS} ms at p95`),
    );
  }
}
