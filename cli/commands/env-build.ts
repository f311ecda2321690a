import type { Berth, Build } from "../../client/client.ts";
import { connectWithRetry } from "../connect.ts";
import { getEnvironmentByNameOrId } from "../environment-lookup.ts";
import { EXIT_CODES } from "../exit-codes.ts";
import { formatElapsedTime } from "../output/format.ts";
import { type JsonOption, printJson } from "../output/print.ts";
import { createProgressContext, type ProgressContext } from "../output/progress-context.ts";
import { formatErrorLines } from "../output/session-format.ts";
import { resetStepsToPending, StepList } from "../output/step-list.ts";

const BUILD_POLL_SECONDS = 0.25;

function formatBuildResult({ id, state, created_at, ended_at, error }: Build): string {
  const outcome = state === "cancelled" ? "was cancelled" : state;
  const summary = `${id} ${outcome} after ${formatElapsedTime(created_at, ended_at)}`;
  return [summary, ...(error ? formatErrorLines(error) : [])].join("\n");
}

/** Displays a build's steps until it ends, and returns its final state. */
async function followBuild(berth: Berth, startedBuild: Build, { screen, signal }: ProgressContext): Promise<Build> {
  const { id, host, steps } = startedBuild;
  screen.printLine(`Building ${id} on ${host}`);
  const stepList = new StepList(screen, resetStepsToPending(steps), (stepId, logSignal) =>
    berth.followBuildLog(id, stepId, { signal: logSignal }),
  );
  const endedBuild = await stepList.displayWhile(async () => {
    for (let build = startedBuild; ; build = await berth.getBuild(id, { wait: BUILD_POLL_SECONDS, signal })) {
      for (const step of build.steps) stepList.updateStep(step);
      if (build.state !== "building") return build;
    }
  });
  screen.printLine(formatBuildResult(endedBuild));
  return endedBuild;
}

/** `berth env build`: starts a build on each host. The builds run concurrently, and are displayed one after another. */
export async function buildEnvironmentCommand(
  nameOrId: string,
  options: JsonOption & { fresh?: boolean },
): Promise<void> {
  const berth = await connectWithRetry();
  const environment = await getEnvironmentByNameOrId(berth, nameOrId);
  const startedBuilds = await berth.startBuilds(environment.id, { fresh: options.fresh });
  const progress = createProgressContext(options);
  if (startedBuilds.length === 0)
    progress.screen.printLine(`${nameOrId} has nothing to build: no packages, resources or cached steps.`);
  const builds = await Array.fromAsync(startedBuilds, (build) => followBuild(berth, build, progress)).catch((error) => {
    throw progress.signal.aborted ? Object.assign(error, { message: "The build continues in the background." }) : error;
  });
  if (options.json) printJson(builds);
  if (builds.some(({ state }) => state !== "succeeded")) process.exitCode = EXIT_CODES.failed;
}
