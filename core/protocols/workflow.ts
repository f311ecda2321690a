/**
 * The names and payloads of the session workflow, its signal and its activities. Workflow histories store them, so no
 * string value, activity name or payload key in this file may change.
 */

import type { OperationName, StepSummary } from "../plan/spec.ts";
import type { Phase, StepState } from "../session/phases.ts";

export const SESSION_WORKFLOW = "session";

/**
 * Signals that the session's row has changed. It has no payload: the workflow reads the store, so duplicates are
 * harmless.
 */
export const SESSION_CHANGED_SIGNAL = "nudge";

/**
 * The prefix of the local activity that records a finished step in the history. The activity type is this prefix and
 * the step's name, because the Temporal UI's timeline shows no summary for local activities.
 */
export const STEP_MARKER_PREFIX = "✓ ";

/** Returns the task queue of the workflows, which all workers of an installation poll. */
export const getSharedTaskQueue = (installationId: string) => `berth-${installationId}`;

/** Returns the task queue of the `SandboxActivities` for one host, which only that host's workers poll. */
export const getHostTaskQueue = (installationId: string, hostId: string) => `berth-${installationId}-${hostId}`;

export interface SessionInput {
  sessionId: string;
}

/** An epoch is one attempt at a session's remaining steps. Resolving a failure starts a new epoch. */
export interface EpochInput extends SessionInput {
  /** The epoch number, which is a fencing token: the store rejects writes from an earlier epoch. */
  round: number;
}

export interface StepInput extends EpochInput {
  stepId: string;
}

/** The result of a step's activity, which runs its own step and then any following steps that finish quickly. */
export interface StepProgress {
  /** The IDs of the following steps that have also finished. */
  finished: string[];
  /** True if the epoch has ended, even if steps remain. */
  isOver: boolean;
}

export interface SessionReview {
  phase: Phase;
  /** The current epoch number. */
  round: number;
  /** The time until the session's deadline. */
  endsInMs: number;
}

export interface SessionPlacement {
  taskQueue: string;
  /** True if an earlier epoch left the sandbox without network access, so that `reopenSandbox` must run first. */
  reopen: boolean;
  /** The steps that remain to be run. */
  steps: StepSummary[];
}

/** Short, idempotent store operations, which run as local activities on any worker. */
export interface SessionActivities {
  /** Returns the session's state, after terminating it if its deadline has passed. */
  reviewSession(input: SessionInput): Promise<SessionReview>;
  /**
   * Assigns the session to a host. Returns null if no host has free capacity, or if the epoch has nothing to set up.
   */
  placeSession(input: EpochInput): Promise<SessionPlacement | null>;
  /**
   * Temporal's fallback for unregistered activity types, which handles `STEP_MARKER_PREFIX`. It has no side effects.
   */
  default(input: StepInput): Promise<{ state: StepState; ms: number } | null>;
  /** Terminates the session. Returns the task queue of its sandbox's host, or null if it has no sandbox. */
  endSession(input: SessionInput): Promise<string | null>;
}

/** Operations on a sandbox, which run on any worker that is connected to its engine. */
export interface SandboxActivities extends Record<OperationName, (input: StepInput) => Promise<StepProgress>> {
  /** Stops the commands of an earlier epoch, and restores the sandbox's network policy. */
  reopenSandbox(input: EpochInput): Promise<void>;
  removeSandbox(input: SessionInput): Promise<void>;
}
