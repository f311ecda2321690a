/** The task queue, timeouts and retry policy of each activity. */
import {
  ActivityCancellationType,
  proxyActivities,
  proxyLocalActivities,
  scheduleLocalActivity,
} from "@temporalio/workflow";
import {
  type SandboxActivities,
  type SessionActivities,
  STEP_MARKER_PREFIX,
  type StepInput,
} from "../core/protocols/workflow.ts";

/** Every activity is idempotent, so it is retried after a short delay and with no limit on attempts. */
const RETRY_POLICY = { initialInterval: "100 ms", maximumInterval: "2 s" } as const;

/** The maximum time until Temporal detects a crashed worker. */
const HEARTBEAT_TIMEOUT = "3 s";

const LOCAL_ACTIVITY_OPTIONS = { startToCloseTimeout: "1 minute", retry: RETRY_POLICY } as const;

/** Local activities that use only the store, so that any worker can run them. */
export const storeActivities = proxyLocalActivities<SessionActivities>(LOCAL_ACTIVITY_OPTIONS);

/** Adds a history entry, named by `summary`, for a step that an earlier step's activity has already executed. */
export const recordQuickStep = (summary: string, step: StepInput) =>
  scheduleLocalActivity(STEP_MARKER_PREFIX + summary, [step], { ...LOCAL_ACTIVITY_OPTIONS, summary });

/** Returns the activities of the host that polls `taskQueue`. `summary` labels them in the Temporal UI. */
export function proxyHostActivities(taskQueue: string, summary: string): SandboxActivities {
  return proxyActivities<SandboxActivities>({
    taskQueue,
    summary,
    retry: RETRY_POLICY,
    heartbeatTimeout: HEARTBEAT_TIMEOUT,
    // The sandbox enforces the step's own timeout. When this one expires, the next attempt only reattaches.
    startToCloseTimeout: "2 days",
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
  });
}

/**
 * Returns a host's `removeSandbox` activity. It has an overall timeout, because the host may be permanently offline.
 */
export function proxyRemovalActivity(taskQueue: string): Pick<SandboxActivities, "removeSandbox"> {
  return proxyActivities<SandboxActivities>({
    taskQueue,
    summary: "remove the sandbox",
    retry: RETRY_POLICY,
    heartbeatTimeout: HEARTBEAT_TIMEOUT,
    scheduleToCloseTimeout: "10 minutes",
  });
}
