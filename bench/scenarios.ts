/** The time-to-ready scenarios, and Berth's targets for them. */
import { formatCommandLine } from "../core/exec/shell-quoting.ts";
import type { Workload } from "./workload.ts";
import { buildLargeFile, buildSmallFiles, buildToolchain, buildTrivialSteps } from "./workload-builders.ts";

export interface ScenarioInput {
  title: string;
  workload: Workload;
  /** The number of sandboxes to start at once. If it is set, the scenario compares throughput instead of time. */
  concurrency?: number;
  /** An additional comparison, in which `change` is applied to the workload of one side. */
  variant?: { name: string; side: "berth" | "peers"; change: Partial<Workload> };
}

export interface Scenario {
  /** Both ratios are fractions of the fastest peer's time or, with `concurrency`, multiples of its throughput. */
  goalRatio: number;
  requiredRatio: number;
  iterations: number;
  buildInput(scaleSize: (fullSize: number) => number, temporaryDirectory: string): ScenarioInput;
}

export const SCENARIOS: Record<string, Scenario> = {
  cold: {
    goalRatio: 0.5,
    requiredRatio: 0.7,
    iterations: 10,
    buildInput: () => ({ title: "No pool, 8 trivial steps", workload: buildTrivialSteps(8) }),
  },
  pool: {
    goalRatio: 0.3,
    requiredRatio: 0.5,
    iterations: 10,
    buildInput: () => ({ title: "From a pool, 8 trivial steps", workload: { ...buildTrivialSteps(8), pool: true } }),
  },
  cached: {
    goalRatio: 0.25,
    requiredRatio: 0.5,
    iterations: 8,
    buildInput: () => ({
      title: "From a pool, with apt, npm and pip packages and a repository cached",
      workload: { ...buildToolchain("prebuilt"), pool: true },
      variant: { name: "no fetch", side: "peers", change: { fetch: false } },
    }),
  },
  build: {
    goalRatio: 0.9,
    requiredRatio: 1.1,
    iterations: 4,
    buildInput: () => ({
      title: "The first build of those packages and that repository",
      workload: buildToolchain("first build"),
    }),
  },
  burst: {
    goalRatio: 2,
    requiredRatio: 1.3,
    iterations: 2,
    buildInput: (scaleSize) => ({
      title: `${scaleSize(50)} sandboxes at once, no pool, 8 trivial steps each`,
      workload: buildTrivialSteps(8),
      concurrency: scaleSize(50),
    }),
  },
  steps: {
    goalRatio: 0.5,
    requiredRatio: 1,
    iterations: 3,
    buildInput(scaleSize) {
      const workload = buildTrivialSteps(scaleSize(100));
      // Equivalent to a dev container's hook: each command has its own `bash`, but they share one step.
      const steps = [workload.steps.map((step) => formatCommandLine(["bash", "-c", step])).join("\n")];
      return {
        title: `${scaleSize(100)} trivial steps`,
        workload,
        variant: { name: "all in one step", side: "berth", change: { steps } },
      };
    },
  },
  "small-files": {
    goalRatio: 0.5,
    requiredRatio: 1,
    iterations: 6,
    buildInput: (scaleSize, temporaryDirectory) => ({
      title: `${scaleSize(500)} files of 2 kB`,
      workload: buildSmallFiles(scaleSize(500), temporaryDirectory),
    }),
  },
  "large-file": {
    goalRatio: 0.5,
    requiredRatio: 1,
    iterations: 3,
    buildInput(scaleSize, temporaryDirectory) {
      const workload = buildLargeFile(scaleSize(300), temporaryDirectory);
      const files = { ...workload.files, berthTransfer: "uploaded in the timed part" } as const;
      const title = `One file of ${scaleSize(300)} MB, uploaded to Berth in advance`;
      return { title, workload, variant: { name: "upload timed", side: "berth", change: { files } } };
    },
  },
};
