/** Starts, monitors and stops the components of a server process: `berth api`, `berth worker` or `berth dev`. */
import { once } from "node:events";
import { lifecycle, waitUntilSettled } from "../platform/async/shutdown.ts";
import { sleepUnlessAborted } from "../platform/async/timers.ts";
import { loadSettings } from "../platform/config/dev-state.ts";
import type { Settings } from "../platform/config/settings.ts";
import { createLogger, type Logger } from "../platform/telemetry/logger.ts";
import { startMonitoringServer } from "../platform/telemetry/monitoring-server.ts";
import { startTracing, stopTracing } from "../platform/telemetry/tracing.ts";

/** How long a component has to stop after its work is aborted. Exiting before it has stopped loses no data. */
const STOP_TIMEOUT_MS = 4000;
const TERMINATION_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/** Each command's defaults for `BERTH_LOG_LEVEL` and `BERTH_SHUTDOWN_SECONDS`. */
const DEFAULTS_BY_COMMAND = {
  api: { logLevel: "info", shutdownSeconds: 20 },
  worker: { logLevel: "info", shutdownSeconds: 20 },
  dev: { logLevel: "warn", shutdownSeconds: 5 },
};

/** A running API server, worker or Temporal dev server. They match this structurally, so no member is optional. */
interface Component {
  /** Rejects if the component fails. */
  ended: Promise<unknown>;
  /** The readiness check. Rejects while the component cannot do its work. */
  probe(): Promise<void>;
  /** Stops the component. In-flight work may continue until `deadline` aborts. */
  stop(deadline: AbortSignal): Promise<void>;
}

async function stopComponents(components: Component[], gracePeriodMs: number, log: Logger): Promise<void> {
  // Unlike the timer of `AbortSignal.timeout`, this one keeps the process alive until the deadline.
  const deadline = new AbortController();
  setTimeout(() => deadline.abort(), gracePeriodMs);
  for (const component of components.toReversed()) {
    const stopped = component.stop(deadline.signal).catch((err) => log.warn({ err }, "could not stop cleanly"));
    await waitUntilSettled(stopped, deadline.signal);
    await sleepUnlessAborted(STOP_TIMEOUT_MS, undefined, stopped);
  }
}

/**
 * Runs a server process until it receives a termination signal or a component fails, then stops the components in
 * reverse order and exits. `startComponents` appends each component as soon as it has started, so that a failed or
 * interrupted start-up stops the earlier ones.
 */
export async function runComponents(
  command: keyof typeof DEFAULTS_BY_COMMAND,
  startComponents: (components: Component[], settings: Settings, log: Logger) => Promise<void>,
): Promise<never> {
  const signalReceived = Promise.race(TERMINATION_SIGNALS.map((signal) => once(process, signal)));
  const settings = loadSettings();
  const defaults = DEFAULTS_BY_COMMAND[command];
  const log = createLogger(settings.BERTH_LOG_LEVEL ?? defaults.logLevel);
  const components: Component[] = [];
  let hasStarted = false;
  await startTracing(settings, `berth-${command}`, log);
  await startMonitoringServer(settings, log, async () => {
    if (lifecycle.isStopping || !hasStarted) throw new Error(lifecycle.isStopping ? "stopping" : "starting");
    await Promise.all(components.map((component) => component.probe()));
  });
  const componentEnded = startComponents(components, settings, log).then(() => {
    hasStarted = true;
    return Promise.race(components.map(({ ended }) => ended));
  });
  try {
    await Promise.race([signalReceived, componentEnded]);
  } finally {
    lifecycle.isStopping = true;
    log.info("stopping");
    // A load balancer keeps sending requests until it notices the failing readiness check.
    if (command === "api" && components.length > 0)
      await sleepUnlessAborted(settings.BERTH_SHUTDOWN_DELAY_SECONDS * 1000);
    await stopComponents(components, (settings.BERTH_SHUTDOWN_SECONDS ?? defaults.shutdownSeconds) * 1000, log);
    await sleepUnlessAborted(STOP_TIMEOUT_MS, undefined, stopTracing());
  }
  process.exit();
}
