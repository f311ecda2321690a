/**
 * `npm start [-- --once]`: prepares a checkout, starts `berth dev` and runs an example session.
 * Berth then runs until Ctrl-C. With `--once` it stops, and the exit code is the example's.
 */
import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { buildCheckout } from "./checkout.ts";
import { type EngineSelection, LAB_SCRIPT, selectEngine } from "./docker-engine.ts";
import { getSignalExitCode, runEntryPoint, setTerminationHandler } from "./entry-point.ts";
import { ensureProductImages } from "./images.ts";
import { logProgress, SetupError } from "./messages.ts";
import { PACKAGE_ROOT } from "./paths.ts";
import { runSubprocess } from "./subprocess.ts";
import { ensureTemporalCli } from "./temporal-cli.ts";

const EXAMPLE_PATH = "examples/init-script/session.yaml";
const PORT = Number(process.env.BERTH_PORT || 8710);
const READY_TIMEOUT_MS = 120_000;
const READY_POLL_INTERVAL_MS = 50;
const READY_REQUEST_TIMEOUT_MS = 2000;
const STOP_TIMEOUT_MS = 30_000;

const USAGE_HINT = `
Berth is running; Ctrl-C stops it. In another terminal, try:
  npx berth ls
  npx berth up ${EXAMPLE_PATH}    (examples/ has more)
`;

async function isPortInUse(): Promise<boolean> {
  const socket = connect(PORT, "127.0.0.1");
  const isConnected = await once(socket, "connect").then(Boolean, () => false);
  socket.destroy();
  return isConnected;
}

/** Starts the engine if it is the isolated one, and builds Berth's images on it. */
async function prepareEngine({ kind }: EngineSelection): Promise<void> {
  if (kind === "default") return ensureProductImages();
  await runSubprocess("bash", [LAB_SCRIPT, "env", "--product-only"], { stdio: ["ignore", "ignore", "inherit"] });
}

const spawnBerth = (args: string[], options?: SpawnOptions): ChildProcess =>
  spawn(process.execPath, ["dist/cli/main.js", ...args], {
    cwd: PACKAGE_ROOT,
    stdio: ["ignore", "inherit", "inherit"],
    ...options,
  });

const isRunning = (child: ChildProcess) => child.exitCode === null && child.signalCode === null;

async function waitForExitCode(child: ChildProcess): Promise<number> {
  if (isRunning(child)) await once(child, "exit");
  return child.signalCode ? getSignalExitCode(child.signalCode) : (child.exitCode ?? 1);
}

async function isApiReady(): Promise<boolean> {
  const options = { method: "HEAD", signal: AbortSignal.timeout(READY_REQUEST_TIMEOUT_MS) };
  const response = await fetch(`http://127.0.0.1:${PORT}/readyz`, options).catch(() => undefined);
  return response?.ok ?? false;
}

/** Returns true when the API is ready, and false if `devServer` exits first. */
async function waitUntilReady(devServer: ChildProcess): Promise<boolean> {
  const timeoutSignal = AbortSignal.timeout(READY_TIMEOUT_MS);
  while (isRunning(devServer)) {
    if (await isApiReady()) return true;
    if (timeoutSignal.aborted)
      throw new SetupError(`Berth was not ready on port ${PORT} after ${READY_TIMEOUT_MS} ms.`);
    await setTimeout(READY_POLL_INTERVAL_MS);
  }
  return false;
}

/** Sends SIGTERM to `devServer`, and SIGKILL to its process group if it has not exited after `STOP_TIMEOUT_MS`. */
async function stopDevServer(devServer: ChildProcess): Promise<void> {
  devServer.kill("SIGTERM");
  await Promise.race([waitForExitCode(devServer), setTimeout(STOP_TIMEOUT_MS)]);
  if (devServer.pid && isRunning(devServer)) process.kill(-devServer.pid, "SIGKILL");
}

/** Runs `berth dev` and the example, stops both, and returns the exit code for this process. */
async function runDevServerAndExample(stopsAfterExample: boolean): Promise<number> {
  let example: ChildProcess | undefined;
  let hasExampleExited = false;

  // The handler stays installed during shutdown, because npm forwards a SIGINT that the terminal has already delivered.
  const termination = Promise.withResolvers<number>();
  setTerminationHandler((signal) => {
    // After the example, SIGINT and SIGTERM are the normal way to stop.
    termination.resolve(hasExampleExited && signal !== "SIGHUP" ? 0 : getSignalExitCode(signal));
  });

  logProgress("Starting Berth");
  // In its own process group, it gets exactly one signal, from this process, and stops its children in its own order.
  const devServer = spawnBerth(["dev"], { detached: true });

  async function runExample(): Promise<number> {
    if (!(await waitUntilReady(devServer))) return waitForExitCode(devServer);
    logProgress(`Running ${EXAMPLE_PATH}`);
    example = spawnBerth(["up", EXAMPLE_PATH]);
    const exitCode = await waitForExitCode(example);
    if (stopsAfterExample) return exitCode;
    hasExampleExited = true;
    if (exitCode !== 0) logProgress(`The example failed with exit code ${exitCode}`);
    process.stdout.write(USAGE_HINT);
    return waitForExitCode(devServer);
  }

  try {
    return await Promise.race([termination.promise, runExample()]);
  } finally {
    await stopDevServer(devServer);
    example?.kill("SIGTERM");
  }
}

await runEntryPoint(async () => {
  const args = process.argv.slice(2).join(" ");
  if (args !== "" && args !== "--once") throw new SetupError("Usage: npm start [-- --once]");
  if (await isPortInUse()) throw new SetupError(`Port ${PORT} is in use: stop what listens there, or set BERTH_PORT.`);

  const engine = await selectEngine();
  process.env.DOCKER_HOST = engine.url;
  await Promise.all([buildCheckout(), ensureTemporalCli(), prepareEngine(engine)]);
  process.exit(await runDevServerAndExample(args === "--once"));
});
