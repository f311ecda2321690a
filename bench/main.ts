/** `npm run bench [-- NAME... OPTION...]`. */
import { availableParallelism, cpus } from "node:os";
import { getErrorMessage } from "../core/errors.ts";
import { benchmarkExec, benchmarkFileTransfer } from "./agent.ts";
import { runScenario } from "./compare.ts";
import { docker } from "./docker.ts";
import { BenchmarkEnvironment } from "./environment.ts";
import { benchmarkNetwork } from "./network.ts";
import { OPTIONS_HELP, type Options, parseOptions } from "./options.ts";
import { benchmarkCliStartup } from "./scale/cli-startup.ts";
import { benchmarkGrowth } from "./scale/growth.ts";
import { benchmarkIdleSessions } from "./scale/idle-sessions.ts";
import { benchmarkStoredSessions } from "./scale/stored-sessions.ts";
import { SCENARIOS } from "./scenarios.ts";

type Benchmarks = Record<string, (environment: BenchmarkEnvironment) => Promise<void>>;

const GROUPS: Record<string, Benchmarks> = {
  ready: Object.fromEntries(
    Object.entries(SCENARIOS).map(([name, scenario]) => [name, (environment) => runScenario(environment, scenario)]),
  ),
  scale: {
    live: benchmarkIdleSessions,
    stored: benchmarkStoredSessions,
    growth: benchmarkGrowth,
    help: benchmarkCliStartup,
  },
  agent: { exec: benchmarkExec, files: benchmarkFileTransfer, network: benchmarkNetwork },
};

const USAGE = `Usage: npm run bench -- [NAME...] [OPTION...]

A name is a group or one of its benchmarks. The default is ready.
${Object.entries(GROUPS)
  .map(([group, members]) => `  ${group}: ${Object.keys(members).join(", ")}`)
  .join("\n")}

${OPTIONS_HELP}`;

function parseCommandLine(args: string[]): Options {
  try {
    const known = Object.entries(GROUPS).flatMap(([group, members]) => [group, ...Object.keys(members)]);
    if (!args.includes("--help")) return parseOptions(args, known);
    console.log(USAGE);
    return process.exit(0);
  } catch (error) {
    console.error(`${getErrorMessage(error)}\n\n${USAGE}`);
    return process.exit(2);
  }
}

const options = parseCommandLine(process.argv.slice(2));
const names = options.names.length > 0 ? options.names : ["ready"];
const selected = Object.entries(GROUPS).flatMap(([group, members]) =>
  Object.entries(members).filter(([name]) => names.includes(name) || names.includes(group)),
);

console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Docker ${(await docker.version()).Version}`);
console.log(`Node ${process.version}, ${options.temporal} Temporal, Berth on ${options.database}`);
let environment: BenchmarkEnvironment | undefined;
let shutdown: Promise<never> | undefined;
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.on(signal, () => {
    shutdown ??= Promise.resolve(environment?.destroy()).then(() => process.exit(130));
  });
}
for (const [name, runBenchmark] of selected) {
  environment = new BenchmarkEnvironment(options);
  try {
    await runBenchmark(environment);
  } catch (error) {
    await shutdown;
    console.error(`\nThe benchmark ${name} failed:`, error);
    process.exitCode = 1;
  }
  await (shutdown ?? environment.destroy());
}
