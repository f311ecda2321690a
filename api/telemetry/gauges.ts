/**
 * Gauges that are read from the store on each scrape. The API serves them because they must be correct while every
 * worker is down. All API replicas report the same values.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { hasSetupEnded, LIVE_PHASES, type Phase, type SessionPurpose } from "../../core/session/phases.ts";
import type { GaugeDefinition } from "../../platform/telemetry/metric-definitions.ts";
import { metrics } from "../../platform/telemetry/metrics.ts";
import type { HostRecord } from "../../store/hosts/hosts.ts";
import { getInstallationCounts, type InstallationCounts } from "../../store/maintenance/counts.ts";
import type { Store } from "../../store/store.ts";

/** If the store hangs, a scrape returns the other metrics after this timeout. */
const STORE_QUERY_TIMEOUT_MS = 3000;

function countSessions(counts: InstallationCounts, purpose: SessionPurpose, matchesPhase: (phase: Phase) => boolean) {
  return counts.sessions
    .filter((group) => group.purpose === purpose && matchesPhase(group.phase))
    .reduce((total, group) => total + group.count, 0);
}

const defineHostGauge = (
  name: string,
  help: string,
  getValue: (host: HostRecord) => number,
): GaugeDefinition<InstallationCounts> => ({
  name,
  help,
  label: "host",
  getSeries: ({ hosts }) => hosts.map((host) => [host.id, getValue(host)]),
});

const STORE_GAUGES: GaugeDefinition<InstallationCounts>[] = [
  {
    name: "sessions",
    help: "Sessions that have not ended.",
    label: "phase",
    getSeries: (counts) =>
      LIVE_PHASES.map((livePhase) => [livePhase, countSessions(counts, "session", (phase) => phase === livePhase)]),
  },
  {
    name: "builds",
    help: "Builds in progress.",
    getSeries: (counts) => countSessions(counts, "build", (phase) => !hasSetupEnded(phase)),
  },
  {
    name: "pool_sandboxes",
    help: "Pooled sandboxes that are ready.",
    getSeries: (counts) => countSessions(counts, "spare", (phase) => phase === "ready"),
  },
  {
    name: "webhook_deliveries_pending",
    help: "Webhook deliveries that are pending.",
    getSeries: ({ deliveries }) => deliveries,
  },
  defineHostGauge("host_capacity", "Maximum number of sandboxes on a host.", ({ capacity }) => capacity),
  defineHostGauge("host_sandboxes", "Sandboxes on a host.", ({ sandboxes }) => sandboxes),
  defineHostGauge("host_online", "Whether a host has a recent worker heartbeat.", ({ online }) => Number(online)),
  defineHostGauge("host_active", "Whether a host is neither cordoned nor draining.", ({ state }) =>
    Number(state === "active"),
  ),
];

/** Registers the store's gauges. If the query fails or times out, `store_up` is 0 and the others have no value. */
export function registerStoreGauges(store: Store): void {
  const readCounts = () =>
    Promise.race([
      getInstallationCounts(store).catch(() => undefined),
      sleep(STORE_QUERY_TIMEOUT_MS, undefined, { ref: false }),
    ]);
  metrics?.addGauges<InstallationCounts | undefined>(readCounts, [
    {
      name: "store_up",
      help: "Whether the store responded during this scrape.",
      getSeries: (counts) => (counts ? 1 : 0),
    },
    ...STORE_GAUGES.map((gauge) => ({
      ...gauge,
      getSeries: (counts: InstallationCounts | undefined) => counts && gauge.getSeries(counts),
    })),
  ]);
}
