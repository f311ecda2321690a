/** Builds the events for a session's phase changes, and formats event IDs. */
import type { SessionEventBody } from "../schemas/responses/events.ts";
import type { SessionError } from "../schemas/responses/sessions.ts";
import type { Phase, TerminationReason } from "./phases.ts";

export const buildRunningEvent = (phase: Phase): SessionEventBody => ({ type: "session.status_running", phase });

export const READY_EVENT: SessionEventBody = {
  type: "session.status_idle",
  phase: "ready",
  stop_reason: { type: "end_turn" },
  stop_details: null,
};

/** Returns a `session.error` event, followed by the status event for `phase`. */
export function buildFailureEvents(phase: "failed" | "uncertain", error: SessionError): SessionEventBody[] {
  const retry_status = { type: phase === "failed" ? "terminal" : "exhausted" };
  return [
    { type: "session.error", error: { ...error, type: "unknown_error", retry_status } },
    phase === "failed"
      ? { type: "session.status_terminated", phase, reason: "failed" }
      : { type: "session.status_rescheduled", phase },
  ];
}

/** Returns a `session.status_terminated` event, followed by `session.deleted` if the caller deleted the session. */
export function buildTerminationEvents(reason: TerminationReason): SessionEventBody[] {
  const terminatedEvent: SessionEventBody = { type: "session.status_terminated", phase: "terminated", reason };
  return reason === "deleted" ? [terminatedEvent, { type: "session.deleted" }] : [terminatedEvent];
}

/** Returns the ID of a session's event: `sesn_X` with sequence number 3 gives `sevt_X_3`. */
export const formatEventId = (sessionId: string, sequence: number) =>
  `${sessionId.replace("sesn", "sevt")}_${sequence}`;

/** Returns the sequence number in `eventId`, or undefined if it is not an event ID of the session. */
export function parseEventSequence(sessionId: string, eventId: string): number | undefined {
  const sequence = Number(eventId.slice(eventId.lastIndexOf("_") + 1));
  return Number.isSafeInteger(sequence) && formatEventId(sessionId, sequence) === eventId ? sequence : undefined;
}
