/** The addresses and ports of Berth's own services, which sandboxes and webhooks must not connect to. */
import { lookup } from "node:dns/promises";
import { networkInterfaces } from "node:os";
import type { Settings } from "../config/settings.ts";
import { getTemporalAddress } from "../temporal/connection-options.ts";

const DEFAULT_PORTS: Record<string, number> = { "http:": 80, "https:": 443, "postgres:": 5432, "postgresql:": 5432 };

/** Parses `urls`, skipping missing and invalid entries. */
const parseUrls = (urls: (string | undefined)[]) => urls.flatMap((url) => URL.parse(url ?? "") ?? []);

function listServiceUrls(settings: Settings): URL[] {
  const { BERTH_URL, BERTH_TEMPORAL_UI_URL, BERTH_DATABASE_URL } = settings;
  const temporalUrl = `tcp://${getTemporalAddress(settings)}`;
  const urls = parseUrls([temporalUrl, BERTH_URL, BERTH_TEMPORAL_UI_URL, BERTH_DATABASE_URL, process.env.DOCKER_HOST]);
  return urls.filter(({ hostname }) => hostname);
}

/** Returns the IPv4 addresses of this machine and of the configured services. Unresolvable names are skipped. */
export async function resolveServiceAddresses(settings: Settings): Promise<string[]> {
  const resolved = await Promise.all(
    listServiceUrls(settings).map(({ hostname }) => lookup(hostname, { all: true, family: 4 }).catch(() => [])),
  );
  const local = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return [...resolved.flat(), ...local].map(({ address }) => address).filter((address) => !address.includes(":"));
}

/** Lists the ports on which Berth or a configured service may be listening on this machine. */
export function listServicePorts(settings: Settings): number[] {
  const urls = [
    ...listServiceUrls(settings),
    ...parseUrls([settings.BERTH_S3_ENDPOINT, settings.OTEL_EXPORTER_OTLP_ENDPOINT]),
  ];
  const urlPorts = urls.map(({ port, protocol }) => Number(port) || DEFAULT_PORTS[protocol]);
  const listenPorts = [settings.BERTH_PORT, settings.BERTH_WORKER_PORT, settings.BERTH_METRICS_PORT];
  return [...urlPorts, ...listenPorts].flatMap((port) => port || []);
}
