import type { SessionEvent } from "../../core/schemas/responses/events.ts";
import type { Phase } from "../../core/session/phases.ts";
import { readEvents } from "../../store/sessions/events.ts";
import type { RouteContext } from "../http/route.ts";
import { KEEP_ALIVE_INTERVAL_MS } from "../http/streams.ts";
import { requireSession } from "./sessions.ts";

export const MAX_EVENTS_PER_READ = 500;

/**
 * Yields batches of the session's events after `afterSequence`: first the stored ones, then new ones as they occur.
 * Returns once the session is terminated or `shouldStop` returns true. An empty batch means that a keep-alive is due.
 */
export async function* followSessionEvents(
  context: RouteContext,
  afterSequence: number,
  shouldStop: (phase: Phase) => boolean = () => false,
): AsyncGenerator<SessionEvent[]> {
  const { store, signal, id } = context;
  let cursor = afterSequence;
  let lastYieldedAt = 0;
  while (!signal.aborted) {
    // The session is read before its events, so that the final events of a terminated session cannot be missed.
    const { phase, revision } = await requireSession(context);
    const events = await readEvents(store, id, { cursor, order: "asc", limit: MAX_EVENTS_PER_READ });
    cursor += events.length;
    if (events.length > 0 || Date.now() - lastYieldedAt >= KEEP_ALIVE_INTERVAL_MS) {
      yield events;
      lastYieldedAt = Date.now();
    }
    if (events.length === MAX_EVENTS_PER_READ) continue;
    if (phase === "terminated" || shouldStop(phase)) return;
    await store.changes.waitForChange(id, revision, KEEP_ALIVE_INTERVAL_MS, signal);
  }
}
