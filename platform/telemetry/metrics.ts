import type { Metrics } from "./metric-definitions.ts";

/** The process's metrics. Undefined in a process that serves none, which then never loads the Prometheus client. */
export let metrics: Metrics | undefined;

/** Loads the Prometheus client and registers the metrics, on the first call. */
export async function startMetrics(): Promise<Metrics> {
  metrics ??= (await import("./metric-definitions.ts")).defineMetrics();
  return metrics;
}
