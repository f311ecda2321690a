import { Context } from "@temporalio/activity";

const HEARTBEAT_INTERVAL_MS = 1000;

/** Sends heartbeats for the current activity while `action` runs. `signal` aborts when the activity is cancelled. */
export async function withHeartbeat<Result>(action: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const context = Context.current();
  using _heartbeatTimer = setInterval(() => context.heartbeat(), HEARTBEAT_INTERVAL_MS);
  return await action(context.cancellationSignal);
}
