/** Measures Berth and its peers on one scenario, and compares Berth with the fastest peer. */
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { BenchmarkEnvironment } from "./environment.ts";
import { createBerthLauncher } from "./implementations/berth.ts";
import { devcontainer } from "./implementations/devcontainer.ts";
import { dockerode } from "./implementations/dockerode.ts";
import { testcontainers } from "./implementations/testcontainers.ts";
import type { PeerName } from "./options.ts";
import type { Scenario, ScenarioInput } from "./scenarios.ts";
import {
  type BenchmarkCase,
  type DurationsByCase,
  formatCheckResult,
  getMedian,
  measureCases,
  printDurations,
} from "./statistics.ts";
import { createTimeToReadyCase } from "./time-to-ready.ts";
import type { PeerLauncherFactory, SandboxLauncher, Workload } from "./workload.ts";

const PEERS: Record<PeerName, PeerLauncherFactory> = { devcontainer, testcontainers, dockerode };

function formatComparisonResult(
  scenario: Scenario,
  { concurrency }: ScenarioInput,
  durations: DurationsByCase,
  berth: string,
  peers: string[],
): string {
  const [fastest = ""] = peers.toSorted((a, b) => getMedian(durations[a]) - getMedian(durations[b]));
  const ratio = getMedian(durations[berth]) / getMedian(durations[fastest]);
  const meetsBound = (bound: number) => (concurrency ? 1 / ratio >= bound : ratio <= bound);
  const summary = concurrency ? `${(1 / ratio).toFixed(2)} times the throughput` : `${ratio.toFixed(2)} of the time`;
  const goalRatio = formatCheckResult(meetsBound(scenario.goalRatio), `the goal of ${scenario.goalRatio}`);
  return `  => ${berth}: ${summary} of ${fastest}; ${goalRatio}, ${formatCheckResult(meetsBound(scenario.requiredRatio), `the required ${scenario.requiredRatio}`)}`;
}

export async function runScenario(environment: BenchmarkEnvironment, scenario: Scenario): Promise<void> {
  const { peers } = environment.options;
  const berth = await environment.startBerth();
  const input = scenario.buildInput((fullSize) => environment.scaleSize(fullSize), berth.rootDir);
  const { title, workload, concurrency, variant } = input;
  const formatVariantName = (side: "berth" | "peers", name: string) =>
    variant?.side === side ? `${name}, ${variant.name}` : name;

  const cases: Record<string, BenchmarkCase> = {};
  async function addCases(
    side: "berth" | "peers",
    name: string,
    prepare: (workload: Workload) => Promise<SandboxLauncher>,
  ) {
    cases[name] = await createTimeToReadyCase(await prepare(workload), workload, concurrency);
    if (variant?.side !== side) return;
    cases[formatVariantName(side, name)] = await createTimeToReadyCase(
      await prepare({ ...workload, ...variant.change }),
      workload,
      concurrency,
    );
  }
  await addCases("berth", "Berth", (candidate) => createBerthLauncher(berth, candidate));
  for (const peer of peers)
    await addCases("peers", peer, (candidate) => PEERS[peer](candidate, mkdtempSync(join(berth.rootDir, "peer-"))));

  console.log(`\n${title}`);
  const durations = await measureCases(environment.getIterations(scenario.iterations), cases);
  for (const [name, values] of Object.entries(durations)) {
    const rate = concurrency ? `${((concurrency * 1000) / getMedian(values)).toFixed(2)} a second  ` : "";
    const ratio = name.startsWith("Berth")
      ? ""
      : `Berth takes ${(getMedian(durations.Berth) / getMedian(values)).toFixed(2)}`;
    printDurations(name, values, rate + ratio);
  }
  if (peers.length === 0) return;
  console.log(formatComparisonResult(scenario, input, durations, "Berth", peers));
  const variantPeers = peers.map((peer) => formatVariantName("peers", peer));
  if (variant)
    console.log(formatComparisonResult(scenario, input, durations, formatVariantName("berth", "Berth"), variantPeers));
}
