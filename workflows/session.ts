import {
  ActivityFailure,
  CancellationScope,
  continueAsNew,
  isCancellation,
  setCurrentDetails,
} from "@temporalio/workflow";
import type { EpochInput, SessionInput, SessionPlacement } from "../core/protocols/workflow.ts";
import { proxyHostActivities, proxyRemovalActivity, recordQuickStep, storeActivities } from "./activity-proxies.ts";
import { SessionWatcher } from "./session-watcher.ts";
import { formatStepChecklist, formatStepSummary } from "./ui-labels.ts";

/**
 * Places a session on a host, runs its setup steps, waits for it to end, and removes its sandbox.
 *
 * One workflow run covers one epoch. A caller's resolve action, or a move to another host, starts the next.
 * The function's name is the workflow type in stored histories, so it cannot change.
 */
export async function session({ sessionId }: SessionInput): Promise<void> {
  const watcher = new SessionWatcher(sessionId);
  const setupScope = new CancellationScope();
  let setup: Promise<void> | undefined;

  try {
    for await (const epoch of watcher.watchChanges()) {
      if (setup) continue;
      const placement = await storeActivities.placeSession(epoch);
      if (placement) setup = watcher.trackSetup(setupScope.run(() => runSetupSteps(epoch, placement)));
    }
  } catch (error) {
    if (!isCancellation(error)) throw error;
  }

  await CancellationScope.nonCancellable(async () => {
    setupScope.cancel();
    await setup;
    if (watcher.shouldContinueAsNew) await continueAsNew<typeof session>({ sessionId });
    const hostTaskQueue = await storeActivities.endSession({ sessionId });
    // If this times out, the host's next worker removes the container at start-up.
    if (hostTaskQueue)
      await proxyRemovalActivity(hostTaskQueue).removeSandbox({ sessionId }).catch(rethrowUnlessActivityFailure);
  });
}

/**
 * Runs the remaining steps in order. An activity that fails has already recorded the session's failure in the store.
 */
async function runSetupSteps(epoch: EpochInput, { taskQueue, reopen, steps }: SessionPlacement): Promise<void> {
  let finishedCount = 0;
  try {
    if (reopen) await proxyHostActivities(taskQueue, "reopen the sandbox").reopenSandbox(epoch);
    for (let step = steps[0]; step; step = steps[finishedCount]) {
      setCurrentDetails(formatStepChecklist(steps, finishedCount, "running"));
      const hostActivities = proxyHostActivities(taskQueue, formatStepSummary(step.name));
      const progress = await hostActivities[step.operation]({ ...epoch, stepId: step.id });
      const quickSteps = steps.slice(finishedCount + 1).filter(({ id }) => progress.finished.includes(id));
      finishedCount += 1 + quickSteps.length;
      await Promise.all(
        quickSteps.map(({ id, name }) => recordQuickStep(formatStepSummary(name), { ...epoch, stepId: id })),
      );
      if (progress.isOver) break;
    }
  } catch (error) {
    if (!isCancellation(error)) rethrowUnlessActivityFailure(error);
  }
  setCurrentDetails(formatStepChecklist(steps, finishedCount, "stopped"));
}

function rethrowUnlessActivityFailure(error: unknown): void {
  if (!(error instanceof ActivityFailure)) throw error;
}
