import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import type { SessionWorkflowClient } from "../../platform/temporal/session-workflow-client.ts";
import { listPlaceableSessions } from "../../store/hosts/placement.ts";
import { endSession } from "../../store/sessions/lifetime.ts";
import { listLiveSessions } from "../../store/sessions/queries.ts";
import { deliverOutboxEntry, listOutboxEntries } from "../../store/sessions/workflow-outbox.ts";
import type { Store } from "../../store/store.ts";

/** Delivers pending outbox entries, and signals the queued sessions that can now be placed on a host. */
async function signalWorkflows(store: Store, workflows: SessionWorkflowClient): Promise<void> {
  for (const entry of await listOutboxEntries(store)) await deliverOutboxEntry(store, workflows, entry);
  for (const session of await listPlaceableSessions(store)) await workflows.startOrSignal(session);
}

/**
 * Ends live sessions whose parent has ended or whose workflow is not running. A queued one's missing workflow is
 * started.
 */
async function endOrphanedSessions(store: Store, workflows: SessionWorkflowClient): Promise<void> {
  const sessions = await listLiveSessions(store);
  if (sessions.length === 0) return;
  const liveSessionIds = new Set(sessions.map(({ id }) => id));
  for (const { id, parent_id } of sessions)
    if (parent_id && !liveSessionIds.has(parent_id)) await endSession(store, id, "deleted");
  const runningWorkflowIds = await workflows.listRunningWorkflowIds();
  for (const session of sessions.filter(({ id }) => !runningWorkflowIds.has(id))) {
    const workflowState = await workflows.getWorkflowState(session.id);
    if (workflowState === "absent" && session.phase === "queued") await workflows.startOrSignal(session);
    else if (workflowState !== "running") await endSession(store, session.id, "workflow_closed");
  }
}

/**
 * Repairs inconsistencies that a crash leaves between the store and Temporal. Every worker runs this; it is idempotent.
 */
export function startSessionReconciler(store: Store, workflows: SessionWorkflowClient, tasks: PeriodicTasks): void {
  tasks.scheduleTask(500, "signal workflows", () => signalWorkflows(store, workflows));
  tasks.scheduleTask(5000, "end orphaned sessions", () => endOrphanedSessions(store, workflows));
}
