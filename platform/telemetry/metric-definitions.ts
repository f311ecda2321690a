/** Berth's Prometheus metrics, which docs/monitoring.md describes. No label has a caller-supplied value. */
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "@prometheus-io/client";
import { PHASE_BY_FAILURE_CODE } from "../../core/errors.ts";
import { DENIAL_REASONS } from "../../core/network/policy.ts";
import { PHASES } from "../../core/session/phases.ts";

const SETUP_BUCKETS_SECONDS = [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800];
const REQUEST_BUCKETS_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300];

/** A gauge whose value is computed from `State` at each scrape. */
export interface GaugeDefinition<State> {
  /** The metric name without the `berth_` prefix. */
  name: string;
  help: string;
  label?: string;
  /** Returns a single value, a `[labelValue, value]` pair for each series, or `undefined` to omit the sample. */
  getSeries(state: State): number | [string, number][] | undefined;
}

/** Creates a registry with the default Node.js metrics and Berth's own. */
export function defineMetrics() {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const buildOptions = (name: string, help: string) => ({ name: `berth_${name}`, help, registers: [registry] });

  const createHistogram = <Label extends string>(name: string, help: string, labelNames: Label[], buckets: number[]) =>
    new Histogram({ ...buildOptions(name, help), labelNames, buckets });

  /** Initializes each series to zero. Otherwise `rate()` and `increase()` would miss its first increment. */
  function createCounter(name: string, help: string, labelName: string, labelValues: readonly string[]) {
    const counter = new Counter({ ...buildOptions(name, help), labelNames: [labelName] });
    for (const labelValue of labelValues) counter.labels(labelValue).inc(0);
    return counter;
  }

  return {
    registry,
    timeToReady: createHistogram(
      "time_to_ready_seconds",
      "Time from a session's creation until it is ready.",
      ["cache", "pooled"],
      SETUP_BUCKETS_SECONDS,
    ),
    stepDuration: createHistogram(
      "step_duration_seconds",
      "Duration of step attempts.",
      ["purpose", "kind", "state"],
      SETUP_BUCKETS_SECONDS,
    ),
    requestDuration: createHistogram(
      "http_request_duration_seconds",
      "Duration of API requests.",
      ["method", "route", "status"],
      REQUEST_BUCKETS_SECONDS,
    ),
    sessionTransitions: createCounter("session_transitions_total", "Session phase transitions.", "phase", PHASES),
    // "halts" is part of the public metric name.
    sessionFailures: createCounter(
      "session_halts_total",
      "Errors that made a session failed or uncertain.",
      "code",
      Object.keys(PHASE_BY_FAILURE_CODE),
    ),
    cacheLookups: createCounter("cache_lookups_total", "Cache lookups.", "status", ["hit", "partial", "miss", "off"]),
    poolLookups: createCounter("pool_lookups_total", "Sandbox pool lookups.", "status", ["hit", "miss"]),
    networkDenials: createCounter(
      "network_denials_total",
      "Network denials that were recorded as events.",
      "reason",
      DENIAL_REASONS,
    ),
    webhookAttempts: createCounter("webhook_attempts_total", "Webhook delivery attempts.", "outcome", [
      "delivered",
      "pending",
      "failed",
    ]),
    auditWrites: createCounter("audit_writes_total", "Writes to the audit log.", "outcome", ["stored", "failed"]),

    /** Registers `gauges`, which share one call of `readState` per scrape. */
    addGauges<State>(readState: () => Promise<State>, gauges: GaugeDefinition<State>[]): void {
      let pendingRead: Promise<State> | undefined;
      for (const { name, help, label, getSeries } of gauges) {
        new Gauge({
          ...buildOptions(name, help),
          labelNames: label ? [label] : [],
          async collect() {
            pendingRead ??= readState().finally(() => (pendingRead = undefined));
            const series = getSeries(await pendingRead);
            this.reset();
            if (typeof series === "number") this.set(series);
            else if (series) for (const [labelValue, value] of series) this.labels(labelValue).set(value);
            else this.remove();
          },
        });
      }
    },
  };
}

export type Metrics = ReturnType<typeof defineMetrics>;
