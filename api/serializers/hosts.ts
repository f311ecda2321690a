import type { Host } from "../../core/schemas/responses/hosts.ts";
import { hostCapabilitiesFormat } from "../../core/stored/hosts.ts";
import { formatTimestamp } from "../../core/timestamps.ts";
import type { HostRecord } from "../../store/hosts/hosts.ts";

export function serializeHost(host: HostRecord): Host {
  return {
    id: host.id,
    type: "host",
    name: host.name,
    state: host.state,
    online: host.online,
    capacity: host.capacity,
    sandboxes: host.sandboxes,
    // The `offers` column stores the host's capabilities.
    disk_limits: hostCapabilitiesFormat.parse(host.offers).includes("docker+disk"),
    last_seen_at: formatTimestamp(host.last_seen_at),
  };
}
