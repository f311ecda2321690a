/** `npm run chaos`: injects faults while sessions run, and checks guarantees G1 to G5 (see docs/testing.md). */
import { randomInt } from "node:crypto";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import { z } from "zod";
import { LAB } from "../../support/lab.ts";
import { FaultBatch } from "./fault-batch.ts";
import { FAULT_GROUPS, type FaultGroup, planFaults } from "./fault-groups.ts";
import { SeededRandom } from "./random.ts";
import { ChaosReport } from "./report.ts";
import { TestEnvironment } from "./test-environment.ts";

const FAULTS_PER_BATCH = 25;

const program = new Command("npm run chaos --")
  .option("--seed <number>", "determines the faults, their order and the session scenarios", String(randomInt(1e6)))
  .option("--faults <number>", "the number of faults to inject", "100")
  .option("--only <text>", "inject only the faults whose name contains this text", "")
  .option("--dist <directory>", "the build to test", "dist")
  .parse();
const optionsSchema = z.object({
  seed: z.coerce.number().int(),
  faults: z.coerce.number().int().positive(),
  only: z.string(),
  dist: z.string(),
});
const parseResult = optionsSchema.safeParse(program.opts());
const options = parseResult.data ?? program.error(z.prettifyError(parseResult.error));
const faultKinds = FAULT_GROUPS.flatMap(({ faults }) => faults).filter(({ name }) => name.includes(options.only));
if (faultKinds.length === 0) program.error(`--only: no fault name contains "${options.only}".`);
if (!LAB.isIsolated)
  program.error(
    "The chaos harness starts its own Docker engines, so it requires the isolated lab; see docs/testing.md.",
  );

const plannedFaults = planFaults(faultKinds, options.faults);
const report = new ChaosReport();
/** Holds promises, so that an interrupt also destroys the environments that are still being created. */
const environments: Promise<TestEnvironment>[] = [];

async function destroyEnvironments(): Promise<void> {
  await Promise.allSettled(environments.map(async (environment) => (await environment).destroy()));
}

/** Prints a batch's violations, and saves its debug output and process logs in a temporary directory. */
function reportFailedBatch({ name, environment, violations, debugLines }: FaultBatch): void {
  const outputDirectory = mkdtempSync(join(tmpdir(), "berth-chaos-"));
  const summary = violations.map(({ kind, message }) => `VIOLATION ${kind} in ${message}`).join("\n");
  writeFileSync(join(outputDirectory, `${name}.txt`), `${[summary, ...debugLines].join("\n")}\n`);
  environment.saveLogs(join(outputDirectory, name));
  console.log(`${summary}\nThe faults, events, command records and logs of batch ${name} are in ${outputDirectory}`);
}

async function runFaultGroup(group: FaultGroup): Promise<void> {
  const random = new SeededRandom(`${options.seed}/${group.name}`);
  const remainingFaults = random.shuffleItems(plannedFaults.filter((fault) => group.faults.includes(fault)));
  if (remainingFaults.length === 0) return;
  const creating = TestEnvironment.create(group);
  environments.push(creating);
  const environment = await creating;
  await environment.start(resolve(options.dist), group);
  for (let batchNumber = 1; remainingFaults.length > 0; batchNumber++) {
    const name = `${group.name}-${batchNumber}`;
    const batch = new FaultBatch(name, environment, random.fork(name), report);
    await batch.runFaults(remainingFaults.splice(0, FAULTS_PER_BATCH), group.hasOnlyProcessFaults);
    console.log(`Batch ${name} finished; ${report.faultNames.length} of ${options.faults} faults injected`);
    if (batch.violations.length > 0) reportFailedBatch(batch);
    // Later batches would report the same stuck sessions and leaks again.
    if (batch.violations.some(({ kind }) => kind === "stuckSession" || kind === "leak")) break;
  }
  await Promise.all(Object.values(environment.daemons).map((daemon) => daemon.stop()));
  for (const failpoint of environment.failpoints.listReachedFailpoints()) report.reachedFailpoints.add(failpoint);
}

for (const signal of ["SIGINT", "SIGTERM"])
  process.once(signal, () => destroyEnvironments().then(() => process.exit(130)));

console.log(`Seed ${options.seed}`);
const groupResults = await Promise.allSettled(FAULT_GROUPS.map(runFaultGroup));
await destroyEnvironments();

console.log(`\n${report.formatText()}`);
const rejections = groupResults.filter((result) => result.status === "rejected");
for (const { reason } of rejections) console.log("A fault group failed with an error:", reason);
if (report.hasPassed && rejections.length === 0) process.exit(0);
const flags = Object.entries(options).map(([name, value]) => `--${name} ${JSON.stringify(value)}`);
console.log(`To reproduce: npm run chaos -- ${flags.join(" ")}`);
process.exit(1);
