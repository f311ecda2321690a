/** The states of a session and of its steps. The client and the CLI load this file, so it must not import zod. */

export const PHASES = ["queued", "initializing", "uncertain", "ready", "failed", "terminated"] as const;
export type Phase = (typeof PHASES)[number];

/** Every phase except `terminated`. */
export const LIVE_PHASES = PHASES.filter((phase) => phase !== "terminated");

/** Maps a phase to the session `status` that Anthropic's SDK expects. */
export const STATUS_BY_PHASE = {
  queued: "running",
  initializing: "running",
  uncertain: "rescheduling",
  ready: "idle",
  failed: "terminated",
  terminated: "terminated",
} as const satisfies Record<Phase, string>;

export const SESSION_STATUSES = [...new Set(Object.values(STATUS_BY_PHASE))];

/** Returns true if setup is no longer queued or in progress, whatever its outcome. */
export const hasSetupEnded = (phase: Phase) => phase !== "queued" && phase !== "initializing";

/** Why a session was terminated. `done` applies only to builds and pooled sandboxes. */
export const TERMINATION_REASONS = [
  "deleted",
  "expired",
  "idle",
  "failed",
  "workflow_closed",
  "host_drained",
  "restored",
  "done",
] as const;
export type TerminationReason = (typeof TERMINATION_REASONS)[number];

/**
 * What a session row represents: a caller's `session`, or one of two internal kinds that the session routes hide. A
 * `build` runs a cached stage. `spare` is the stored value for a pooled sandbox.
 */
export type SessionPurpose = "session" | "build" | "spare";

export const STEP_KINDS = ["image", "packages", "container", "resource", "command", "network"] as const;
export type StepKind = (typeof STEP_KINDS)[number];

export const STEP_STATES = ["pending", "running", "succeeded", "cached", "failed", "uncertain", "skipped"] as const;
export type StepState = (typeof STEP_STATES)[number];

/** The states in which a step does not have to run again. */
export const FINISHED_STEP_STATES: readonly StepState[] = ["succeeded", "cached", "skipped"];
