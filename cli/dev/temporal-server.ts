/** Starts and stops the Temporal dev server of `berth dev`. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, openSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import pRetry from "p-retry";
import { sleep } from "../../platform/async/timers.ts";
import { type DevState, readDevState, updateDevState } from "../../platform/config/dev-state.ts";

type ServerInfo = NonNullable<DevState["temporal"]>;

const LOOPBACK_ADDRESS = "127.0.0.1";
const DEFAULT_PORT = 7233;
const DEFAULT_UI_PORT = 8233;
const START_TIMEOUT_MS = 60_000;
/** The poll interval while the server starts or stops. */
const TRANSITION_POLL_INTERVAL_MS = 25;
const LIVENESS_POLL_INTERVAL_MS = 1000;

/**
 * By default, the server dispatches 20 tasks per second, and syncs a full rollback journal for each SQLite write. It
 * also extends a workflow task's timeout by up to 10 minutes after workers have repeatedly crashed during that task.
 */
export const TEMPORAL_TUNING_ARGS = [
  ["--sqlite-pragma", "journal_mode=WAL"],
  ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"],
  ["--dynamic-config-value", "history.timerProcessorMaxPollRPS=1000"],
  ["--dynamic-config-value", 'history.workflowTaskRetryMaxInterval="1s"'],
  ["--dynamic-config-value", "matching.numTaskqueueReadPartitions=1"],
  ["--dynamic-config-value", "matching.numTaskqueueWritePartitions=1"],
].flat();

const getLogPath = (dataDirectory: string) => join(dataDirectory, "temporal.log");

async function isPortListening(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK_ADDRESS);
  const isConnected = await once(socket, "connect").then(Boolean, () => false);
  socket.destroy();
  return isConnected;
}

/** Returns `preferredPort` if it is free, and otherwise a port that the kernel assigns. */
async function findFreePort(preferredPort: number): Promise<number> {
  await using server = createServer();
  await once(server.listen((await isPortListening(preferredPort)) ? 0 : preferredPort, LOOPBACK_ADDRESS), "listening");
  return (server.address() as AddressInfo).port;
}

/** Sends `signal` to `pid`. Returns false if the process does not exist or belongs to another user. */
function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

const isProcessRunning = (pid: number) => sendSignal(pid, 0);

const isServerRunning = async ({ pid, port }: ServerInfo) => isProcessRunning(pid) && (await isPortListening(port));

/** Spawns a server, on the ports of `previousServer` if they are free, and waits until it listens. */
async function spawnServer(dataDirectory: string, previousServer: ServerInfo | undefined): Promise<ServerInfo> {
  const databasePath = join(dataDirectory, "temporal.db");
  // The server creates its schema only if the database file does not exist, so the database of an interrupted first
  // start must be deleted. The marker file exists until the first start has finished.
  const markerPath = `${databasePath}.unfinished`;
  if (existsSync(markerPath)) for (const suffix of ["", "-wal", "-shm"]) rmSync(databasePath + suffix, { force: true });
  if (!existsSync(databasePath)) writeFileSync(markerPath, "");

  const port = await findFreePort(previousServer?.port ?? DEFAULT_PORT);
  const uiPort = await findFreePort(previousServer?.uiPort ?? DEFAULT_UI_PORT);
  const listenArgs = ["--ip", LOOPBACK_ADDRESS, "--port", `${port}`, "--ui-port", `${uiPort}`];
  const args = ["server", "start-dev", ...listenArgs, "--db-filename", databasePath, ...TEMPORAL_TUNING_ARGS];
  const logDescriptor = openSync(getLogPath(dataDirectory), "w");
  // In its own process group it does not receive the terminal's SIGINT, so it keeps running while the worker stops.
  const child = spawn("temporal", args, { stdio: ["ignore", logDescriptor, logDescriptor], detached: true });
  await once(child, "spawn").catch(() => {
    throw new Error("Temporal's CLI, temporal, is not on PATH. Run berth setup, or set TEMPORAL_ADDRESS.");
  });
  const server = { pid: child.pid ?? 0, port, uiPort };
  updateDevState(dataDirectory, { temporal: server });
  process.once("exit", () => child.kill("SIGKILL"));

  async function assertListening(): Promise<void> {
    if (!(await isPortListening(port))) throw new Error(`Temporal did not start; see ${getLogPath(dataDirectory)}`);
  }
  await pRetry(assertListening, {
    retries: Infinity,
    factor: 1,
    minTimeout: TRANSITION_POLL_INTERVAL_MS,
    maxRetryTime: START_TIMEOUT_MS,
    shouldRetry: () => child.exitCode === null,
  });
  rmSync(markerPath, { force: true });
  return server;
}

/**
 * Starts the dev server, with its database in `dataDirectory`. A server that is still running after its `berth dev`
 * was killed is reused, because two servers must never share a database.
 */
export async function startTemporalDevServer(dataDirectory: string) {
  const { pid: ownerPid, temporal: previousServer } = readDevState(dataDirectory);
  const runningServer = previousServer && (await isServerRunning(previousServer)) ? previousServer : undefined;
  if (runningServer && ownerPid && isProcessRunning(ownerPid))
    throw new Error(`berth dev is already running on ${dataDirectory} (pid ${ownerPid}).`);
  updateDevState(dataDirectory, { pid: process.pid });
  const server = runningServer ?? (await spawnServer(dataDirectory, previousServer));

  let isStopping = false;
  // Polls, because a reused server is not a child process.
  async function waitForExit(): Promise<void> {
    while (await isServerRunning(server))
      await sleep(isStopping ? TRANSITION_POLL_INTERVAL_MS : LIVENESS_POLL_INTERVAL_MS);
    if (!isStopping) throw new Error(`Temporal stopped; see ${getLogPath(dataDirectory)}`);
  }
  return {
    ended: waitForExit(),
    // The worker's readiness check already covers Temporal.
    async probe(): Promise<void> {},
    async stop(): Promise<void> {
      isStopping = true;
      sendSignal(server.pid, "SIGTERM");
      await waitForExit();
    },
  };
}
