import type { HostState } from "../../core/schemas/responses/hosts.ts";
import { listLiveSandboxes } from "../sandboxes/sandboxes.ts";
import { setDrainDeadline } from "../sessions/lifetime.ts";
import type { Store } from "../store.ts";
import { setHostState } from "./hosts.ts";

/**
 * Sets a host's state, and then the drain deadline of each session on it. In the opposite order, a session could be
 * placed on the host after the deadlines were set.
 *
 * @param drainDeadline When the sessions end, in epoch milliseconds. Null clears their deadlines.
 */
export async function changeHostState(
  store: Store,
  hostId: string,
  state: HostState,
  drainDeadline: number | null = null,
): Promise<void> {
  await setHostState(store, hostId, state);
  for (const { session_id } of await listLiveSandboxes(store, hostId)) {
    await setDrainDeadline(store, session_id, drainDeadline);
  }
}
