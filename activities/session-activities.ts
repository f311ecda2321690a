import { getHostTaskQueue, type SessionActivities } from "../core/protocols/workflow.ts";
import { getSessionDeadline } from "../core/session/lifetime.ts";
import { FINISHED_STEP_STATES } from "../core/session/phases.ts";
import { placeSession } from "../store/hosts/placement.ts";
import { findSandbox } from "../store/sandboxes/sandboxes.ts";
import { endSession, endSessionIfExpired } from "../store/sessions/lifetime.ts";
import { findSession } from "../store/sessions/queries.ts";
import { findStep, selectSteps } from "../store/sessions/steps.ts";
import { ignoreSupersededError } from "../store/sessions/transaction.ts";
import type { Store } from "../store/store.ts";

/** Creates the local activities, which use only the store. The keys are the activity types in stored histories. */
export function createSessionActivities(store: Store): SessionActivities {
  return {
    async reviewSession({ sessionId }) {
      let session = await findSession(store, sessionId);
      if (session && getSessionDeadline(session).at <= Date.now()) {
        await endSessionIfExpired(store, sessionId);
        session = await findSession(store, sessionId);
      }
      if (!session) return { phase: "terminated", round: 0, endsInMs: 0 };
      return {
        phase: session.phase,
        round: session.round,
        endsInMs: Math.max(1, getSessionDeadline(session).at - Date.now()),
      };
    },

    async placeSession(epoch) {
      const sandbox = await placeSession(store, epoch).catch(ignoreSupersededError);
      if (!sandbox) return null;
      const steps = await selectSteps(store.db, epoch.sessionId)
        .where("state", "not in", FINISHED_STEP_STATES)
        .execute();
      return {
        taskQueue: getHostTaskQueue(store.installationId, sandbox.host_id),
        reopen: sandbox.container_id !== null,
        steps: steps.map(({ id, kind, name, operation }) => ({ id, kind, name, operation })),
      };
    },

    // Temporal calls this for unregistered activity types, which are the history entries of quick steps.
    async default({ sessionId, stepId }) {
      const step = await findStep(store.db, sessionId, stepId);
      return step ? { state: step.state, ms: (step.ended_at ?? 0) - (step.started_at ?? step.ended_at ?? 0) } : null;
    },

    async endSession({ sessionId }) {
      // The session is still live only if its workflow was cancelled through Temporal.
      await endSession(store, sessionId, "workflow_closed");
      const sandbox = await findSandbox(store, (await findSession(store, sessionId))?.sandbox_id ?? null);
      return sandbox ? getHostTaskQueue(store.installationId, sandbox.host_id) : null;
    },
  };
}
