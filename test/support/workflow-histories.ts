import { runTemporalCli } from "./temporal.ts";

export interface WorkflowHistory {
  events: { workflowExecutionStartedEventAttributes?: { continuedExecutionRunId?: string } }[];
}

/** Returns the history of each run of a session's workflow, oldest first, up to `runId` (by default the latest run). */
export async function fetchWorkflowHistories(
  sessionId: string,
  address?: string,
  runId = "",
): Promise<WorkflowHistory[]> {
  const args = ["workflow", "show", "--workflow-id", sessionId, "--run-id", runId, "--output", "json"];
  const history: WorkflowHistory = JSON.parse(await runTemporalCli(args, address));
  const previousRunId = history.events[0]?.workflowExecutionStartedEventAttributes?.continuedExecutionRunId;
  return [...(previousRunId ? await fetchWorkflowHistories(sessionId, address, previousRunId) : []), history];
}
