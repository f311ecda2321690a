/** `npm run rollout`: restarts each component of a cluster under load, and checks that no session is disrupted. */
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Command } from "commander";
import { getErrorMessage } from "../../../core/errors.ts";
import { LAB } from "../../support/lab.ts";
import { MINIO_BIN, POSTGRES_BIN } from "../../support/server-binaries.ts";
import { sleep, waitUntil } from "../../support/wait.ts";
import { Cluster, type RestartTarget, TIMEOUT_MS } from "./cluster.ts";
import { SessionDriver } from "./session-driver.ts";

/** The delay between the creates of one batch, so that creates also arrive during the restart. */
const CREATE_INTERVAL_MS = 500;
/** Two sessions for each restart. */
const MIN_SESSION_COUNT = 14;

const program = new Command("npm run rollout --")
  .option("--sessions <number>", "the number of sessions to run", "200")
  .parse();
const sessionCount = Number(program.opts().sessions);
if (!Number.isInteger(sessionCount) || sessionCount < MIN_SESSION_COUNT)
  program.error(`--sessions must be an integer of at least ${MIN_SESSION_COUNT}, but is ${program.opts().sessions}.`);
if (!LAB.isIsolated || !POSTGRES_BIN || !MINIO_BIN)
  program.error("The rollout harness requires the isolated lab, PostgreSQL and MinIO; see docs/testing.md.");

const failures: string[] = [];

/** Runs a batch of sessions, and restarts `target` while some of their commands are running. */
async function runBatch(drivers: SessionDriver[], target: RestartTarget): Promise<void> {
  const sessionRuns = drivers.map(async (driver, index) => {
    await sleep(index * CREATE_INTERVAL_MS);
    await driver.runSession().catch((error) => failures.push(`${driver.label}: ${getErrorMessage(error)}`));
  });
  const minRunningCount = Math.min(3, Math.ceil(drivers.length / 2));
  const countRunningCommands = () => {
    const { length } = drivers.filter((driver) => driver.readRecords().at(-1)?.endsWith("started"));
    return length >= minRunningCount && length;
  };
  const runningCount = await waitUntil(`${minRunningCount} commands are running`, countRunningCommands, TIMEOUT_MS);
  await target.restart();
  await Promise.all(sessionRuns);
  console.log(`Restarted ${target.name}: ${drivers.length} sessions, ${runningCount} of them with a running command`);
}

/** Checks the processes, the command records and the session rows, and prints statistics. */
function auditCluster({ berth, daemonsByName }: Cluster, drivers: SessionDriver[]): void {
  for (const [name, daemon] of daemonsByName) if (!daemon.isRunning) failures.push(`${name} exited unexpectedly`);
  for (const driver of drivers) {
    const records = driver.readRecords();
    if (!isDeepStrictEqual(records, driver.expectedRecords))
      failures.push(`${driver.label}: unexpected command records ${JSON.stringify(records)}`);
  }

  // The `round` column stores the epoch.
  const sessions = berth.query<{ title: string; phase: string; epoch: number; attempt: number; host_id: string }>(`
    select title, phase, round as epoch, sandboxes.host_id,
      (select max(attempt) from steps where session_id = sessions.id) as attempt
    from sessions left join sandboxes on sandboxes.id = sandbox_id where sessions.purpose = 'session'`);
  if (sessions.length !== sessionCount) failures.push(`${sessionCount} requests created ${sessions.length} sessions`);
  // A session that has ever failed is either not ready or in a later epoch.
  for (const { title, phase, epoch, attempt } of sessions)
    if (phase !== "ready" || epoch > 0 || attempt > 1)
      failures.push(`${title}: phase is ${phase}, epoch is ${epoch}, highest step attempt is ${attempt}`);
  const countsPerHost = [...Map.groupBy(sessions, ({ host_id }) => host_id).values()].map(({ length }) => length);
  if (countsPerHost.length !== 2) failures.push(`the sessions ran on ${countsPerHost.length} engines, expected 2`);

  const readyCount = sessions.filter(({ phase }) => phase === "ready").length;
  const recordsPerSession = drivers.map((driver) => driver.readRecords());
  const commandCount = recordsPerSession.flat().filter((line) => !line.endsWith("ended")).length;
  const duplicateCount = recordsPerSession.reduce((sum, records) => sum + records.length - new Set(records).size, 0);
  const retryCount = drivers.reduce((sum, driver) => sum + driver.retryCount, 0);
  console.log(`${readyCount} of ${sessionCount} sessions are ready; sessions per engine: ${countsPerHost.join(", ")}`);
  console.log(`${commandCount} commands ran, with ${duplicateCount} duplicate records`);
  console.log(`${retryCount} requests were retried after a connection error, a 502 or a 503`);
}

/** Deletes the sessions, and waits until their containers are removed. */
async function deleteSessions({ engines }: Cluster, drivers: SessionDriver[]): Promise<void> {
  for (const driver of drivers) if (driver.session) await driver.callApi("DELETE", `sessions/${driver.session.id}`);
  for (const engine of engines) {
    const hasNoSandboxes = async () => (await engine.runDocker("ps", "-aq", "--filter", "label=berth.session")) === "";
    await waitUntil("every sandbox is removed", () => sleep(1000).then(hasNoSandboxes), TIMEOUT_MS);
  }
}

async function runRollout(cluster: Cluster): Promise<void> {
  const drivers = Array.from({ length: sessionCount }, (_, index) => new SessionDriver(cluster.berth, index));
  const targets = cluster.listRestartTargets();
  const getBatchOffset = (batchIndex: number) => Math.round((batchIndex * sessionCount) / targets.length);
  for (const [index, target] of targets.entries())
    await runBatch(drivers.slice(getBatchOffset(index), getBatchOffset(index + 1)), target);
  auditCluster(cluster, drivers);
  await deleteSessions(cluster, drivers);
}

const cleanup = new AsyncDisposableStack();
let disposal: Promise<void> | undefined;
/** A second `disposeAsync` call would return before the first has finished, so all callers share one. */
const destroyCluster = () => (disposal ??= cleanup.disposeAsync());

for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => destroyCluster().then(() => process.exit(130)));

const startedAt = Date.now();
try {
  const cluster = await Cluster.start(cleanup);
  await runRollout(cluster).catch((error) => failures.push(getErrorMessage(error)));
  if (failures.length > 0) {
    const outputDirectory = mkdtempSync(join(tmpdir(), "berth-rollout-"));
    cluster.saveLogs(outputDirectory);
    console.log(`${failures.map((failure) => `FAILED: ${failure}`).join("\n")}\nThe logs are in ${outputDirectory}`);
  } else {
    console.log(`Passed in ${Math.round((Date.now() - startedAt) / 1000)} s`);
  }
} finally {
  await destroyCluster();
}
process.exit(failures.length > 0 ? 1 : 0);
