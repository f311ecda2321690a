import { SessionFailureError, SupersededError } from "../../core/errors.ts";
import type { EpochInput } from "../../core/protocols/workflow.ts";
import { diagnoseCommandFailure, diagnoseServiceFailure } from "../../core/session/failure-diagnosis.ts";
import { runIdFormat } from "../../core/stored/sandbox.ts";
import { findSandbox } from "../../store/sandboxes/sandboxes.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { readSpec } from "../../store/sessions/specs.ts";
import { readStepLogTail } from "../../store/sessions/step-logs.ts";
import { type AttemptId, findStep } from "../../store/sessions/steps.ts";
import { findSandboxTarget, type HostContext } from "../host-context.ts";
import { blockNetworkAndFailSession } from "../lifecycle/fail-session.ts";
import { createStepLogSink } from "./step-log.ts";

/** A long interval makes an idle service cheap to watch. A log request does not wait for it: it calls `syncLog`. */
const MAX_POLL_INTERVAL_MS = 30_000;

/**
 * Attaches to a step's command that an earlier activity started and that may still be running.
 * Throws `SupersededError` if `attempt` is not the step's current attempt, or has no command.
 */
export async function attachToService(host: HostContext, attempt: AttemptId) {
  const { store } = host;
  const session = await findSession(store, attempt.sessionId);
  const step = await findStep(store.db, attempt.sessionId, attempt.stepId);
  const sandbox = await findSandbox(store, session?.sandbox_id ?? null);
  const target = sandbox && findSandboxTarget(sandbox);
  if (!session || !target || !step?.ticket || step.attempt !== attempt.attempt) throw new SupersededError();

  const runId = runIdFormat.parse(step.ticket);
  const spec = await readSpec(store, session);
  const run = (await host.shells.get(target, runId.user)).getRun(runId.name);
  const logSink = createStepLogSink(store, attempt, spec, step.log_offset);

  return {
    run,

    /** Appends the output that is available now to the step's log. */
    async syncLog(): Promise<void> {
      await run.readAvailableOutput("out", logSink);
    },

    /** Appends output to the step's log until the service exits, and then fails the session. */
    async failSessionOnExit(epoch: EpochInput, signal: AbortSignal): Promise<void> {
      const exit = await run.followOutput({ out: logSink }, signal, MAX_POLL_INTERVAL_MS);
      const output = await readStepLogTail(store.db, session.id, step.id, step.attempt);
      const details = { timeoutSeconds: null, output, isDiskFull: false, script: "", crlfScripts: spec.crlfScripts };
      const failure = exit
        ? diagnoseServiceFailure(diagnoseCommandFailure({ exit, ...details }))
        : new SessionFailureError(
            "outcome_unknown",
            "the service's run journal entry is missing from the sandbox, so the service may have stopped",
          );
      await blockNetworkAndFailSession(host, { ...attempt, round: epoch.round, isStartedService: true }, failure);
    },
  };
}
