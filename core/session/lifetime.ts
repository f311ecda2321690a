import { FAILED_SANDBOX_RETENTION_MS } from "../limits.ts";
import type { Phase, SessionPurpose, TerminationReason } from "./phases.ts";

/** The columns of a session that determine its deadline. Timestamps are epoch milliseconds. */
export interface SessionLifetime {
  phase: Phase;
  purpose: SessionPurpose;
  expires_at: number;
  drain_at: number | null;
  /** When the session became `failed` or `uncertain`. */
  halted_at: number | null;
  ready_at: number | null;
  idle_timeout_ms: number | null;
  last_active_at: number;
}

interface SessionDeadline {
  /** Epoch milliseconds. */
  at: number;
  reason: TerminationReason;
}

/**
 * How long a sandbox is retained after a failure. A caller can inspect a failed session. For a pooled sandbox (`spare`)
 * that failed to start, this is a backoff: its pool starts no other sandbox until it is terminated.
 */
const FAILURE_RETENTION_MS: Record<SessionPurpose, number> = {
  session: FAILED_SANDBOX_RETENTION_MS,
  build: 0,
  spare: 60_000,
};

/**
 * Returns the earliest of a session's deadlines: TTL, host drain, failure retention and, if it is ready, idle timeout.
 */
export function getSessionDeadline(session: SessionLifetime): SessionDeadline {
  const { phase, purpose, halted_at: failedAt, idle_timeout_ms, drain_at } = session;
  const deadlines: SessionDeadline[] = [{ at: session.expires_at, reason: "expired" }];
  if (drain_at !== null) deadlines.push({ at: drain_at, reason: "host_drained" });
  if (failedAt !== null && (phase === "failed" || purpose !== "session")) {
    const isStartedPooledSandbox = purpose === "spare" && session.ready_at !== null;
    deadlines.push({ at: failedAt + (isStartedPooledSandbox ? 0 : FAILURE_RETENTION_MS[purpose]), reason: "failed" });
  }
  if (phase === "ready" && idle_timeout_ms !== null) {
    deadlines.push({ at: session.last_active_at + idle_timeout_ms, reason: "idle" });
  }
  return deadlines.reduce((earliest, deadline) => (deadline.at < earliest.at ? deadline : earliest));
}
