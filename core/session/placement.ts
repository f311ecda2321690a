/** Chooses the host on which a queued session runs. */
import type { Host } from "../schemas/responses/hosts.ts";

export type PlacementCandidate = Pick<Host, "id" | "state" | "online" | "capacity" | "sandboxes">;

const getFreeCapacity = (host: PlacementCandidate) =>
  host.online && host.state === "active" ? Math.max(0, host.capacity - host.sandboxes) : 0;

/** Returns the number of additional sandboxes that the online, active `hosts` can run. */
export const getTotalFreeCapacity = (hosts: readonly PlacementCandidate[]) =>
  hosts.reduce((sum, host) => sum + getFreeCapacity(host), 0);

/**
 * Returns a preferred host that has free capacity, or else the host with the most free capacity. If the session must
 * stay queued, returns its `queued_reason`.
 *
 * @param queuedAheadCount The number of sessions that have been queued for longer. Capacity is reserved for them.
 */
export function chooseHost(
  hosts: readonly PlacementCandidate[],
  queuedAheadCount: number,
  preferredHostIds: readonly string[] = [],
): { hostId: string } | { reason: string } {
  const getPriority = (host: PlacementCandidate) =>
    Number(getFreeCapacity(host) > 0 && preferredHostIds.includes(host.id));
  const [bestHost] = hosts.toSorted(
    (a, b) => getPriority(b) - getPriority(a) || getFreeCapacity(b) - getFreeCapacity(a),
  );
  if (bestHost && getTotalFreeCapacity(hosts) > queuedAheadCount) return { hostId: bestHost.id };

  const onlineHosts = hosts.filter((host) => host.online);
  if (onlineHosts.length === 0) {
    return { reason: "no host is online: no worker is connected to a Docker engine that can run the session" };
  }
  if (onlineHosts.every((host) => host.state !== "active")) return { reason: "every host is cordoned or draining" };
  return { reason: "every host is full" };
}
