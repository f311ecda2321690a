/** The subcommands of `berth hosts`. */
import type { Host } from "../../client/client.ts";
import { sleep } from "../../platform/async/timers.ts";
import { createApiClient } from "../connect.ts";
import { formatTable } from "../output/format.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";

const DRAIN_POLL_INTERVAL_MS = 500;

function formatHostTable(hosts: Host[]): string {
  const rows = hosts.map(({ id, name, state, online, sandboxes, capacity }) => [
    id,
    name,
    online ? state : `${state}, offline`,
    `${sandboxes}/${capacity}`,
  ]);
  return formatTable([["HOST", "NAME", "STATE", "SANDBOXES"], ...rows]);
}

const printHost = (host: Host, { json }: JsonOption) => (json ? printJson(host) : printLine(formatHostTable([host])));

export async function listHostsCommand({ json }: JsonOption): Promise<void> {
  const hosts = await createApiClient().listHosts();
  if (json) printJson(hosts);
  else printLine(formatHostTable(hosts));
}

export async function changeHostStateCommand(
  hostId: string,
  action: "cordon" | "uncordon",
  options: JsonOption,
): Promise<void> {
  printHost(await createApiClient().changeHost(hostId, action), options);
}

/** Starts draining a host and waits until it has no sandboxes. Fails if the drain is cancelled in the meantime. */
export async function drainHostCommand(hostId: string, options: JsonOption & { deadline?: number }): Promise<void> {
  const berth = createApiClient();
  let host = await berth.changeHost(hostId, "drain", { deadline_seconds: options.deadline });
  let reportedCount = 0;
  while (host.sandboxes > 0) {
    if (host.state !== "draining") throw new Error(`${hostId} is no longer being drained`);
    if (host.sandboxes !== reportedCount) process.stderr.write(`Waiting for sessions to end: ${host.sandboxes} left\n`);
    reportedCount = host.sandboxes;
    await sleep(DRAIN_POLL_INTERVAL_MS);
    host = await berth.getHost(hostId);
  }
  printHost(host, options);
}
