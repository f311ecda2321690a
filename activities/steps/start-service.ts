import { SessionFailureError } from "../../core/errors.ts";
import type { OperationInputs } from "../../core/plan/spec.ts";
import { diagnoseServiceFailure } from "../../core/session/failure-diagnosis.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import { OutputTail } from "../../sandbox/runner/output-tail.ts";
import type { ActiveStep, StepHandler } from "../execution/active-step.ts";
import {
  type AttachedCommand,
  buildLaunchOptions,
  diagnoseStepExit,
  publishAndValidateExports,
  type StepCommand,
  startNextAttemptOrThrow,
  startOrAttachCommand,
} from "../execution/step-command.ts";

type ReadyCheck = NonNullable<OperationInputs["startService"]["readyCheck"]>;

const INITIAL_POLL_INTERVAL_MS = 10;
const MAX_POLL_INTERVAL_MS = 500;
const MAX_CHECK_OUTPUT_BYTES = 500;
/** A worker that resumes after the deadline still runs the ready check once, with this timeout. */
const MIN_CHECK_TIMEOUT_SECONDS = 2;

/** Runs the ready check once. Returns a description of its failure, or `undefined` if it passed. */
async function runReadyCheck(
  step: ActiveStep,
  { shell }: AttachedCommand,
  service: StepCommand,
  script: string,
  timeoutSeconds: number,
): Promise<string | undefined> {
  const run = await shell.createRun(script);
  await run.start(await buildLaunchOptions(step, shell, { ...service, restart: false, timeoutSeconds }));
  const outputTail = new OutputTail(MAX_CHECK_OUTPUT_BYTES, step.spec.secrets);
  const exit = await run.followOutput({ out: outputTail }, step.signal, MAX_POLL_INTERVAL_MS);
  run.release();
  if (exit?.code === 0 && !exit.timedOut) return undefined;
  const output = outputTail.bytes.toString().trim();
  return `${!exit || exit.timedOut ? "did not finish" : `exited with code ${exit.code}`}${output && `: ${output}`}`;
}

/**
 * Repeats the ready check until it passes, and then returns `undefined`. Returns the service's failure if it exits
 * first. Throws `service_not_ready` when the check's timeout expires.
 */
async function waitUntilServiceReady(
  step: ActiveStep,
  attached: AttachedCommand,
  service: StepCommand,
  readyCheck: ReadyCheck | null,
): Promise<SessionFailureError | undefined> {
  const { shell, run, logSink } = attached;
  const deadline = (step.row.started_at ?? 0) + (readyCheck?.timeoutSeconds ?? 0) * 1000;
  for (let delayMs = INITIAL_POLL_INTERVAL_MS; ; delayMs = Math.min(delayMs * 2, MAX_POLL_INTERVAL_MS)) {
    // Evaluated before the check, so that a stalled worker never fails a service because of a stale result.
    const isLastCheck = Date.now() >= deadline;
    const timeoutSeconds = Math.max(MIN_CHECK_TIMEOUT_SECONDS, Math.ceil((deadline - Date.now()) / 1000));
    const checkFailure =
      readyCheck && (await runReadyCheck(step, attached, service, readyCheck.script, timeoutSeconds));
    if ((await run.getState()) !== "claimed") {
      const exit = await run.followOutput({ out: logSink }, step.signal, MAX_POLL_INTERVAL_MS);
      return diagnoseServiceFailure(await diagnoseStepExit(step, shell, service, exit));
    }
    await run.readChunk("out", logSink);
    if (!checkFailure) return undefined;
    if (isLastCheck) {
      throw new SessionFailureError(
        "service_not_ready",
        `ready_check did not pass within ${readyCheck?.timeoutSeconds} s; the last attempt ${checkFailure}`,
      );
    }
    await sleepUnlessAborted(delayMs, step.signal);
    step.signal.throwIfAborted();
  }
}

/**
 * Starts a background service. The step succeeds when the ready check passes; the command reconciler then watches it.
 */
export const startService: StepHandler<"startService"> = async (step, input) => {
  const { script, idempotent, restart, readyCheck } = input;
  const context = step.buildContext(input);
  const service: StepCommand = { context, shell: "strict", script, timeoutSeconds: null, idempotent, restart };
  for (;;) {
    const attached = await startOrAttachCommand(step, service);
    await attached.started;
    const failure = await waitUntilServiceReady(step, attached, service, readyCheck);
    if (!failure) {
      await publishAndValidateExports(step, attached.shell);
      return undefined;
    }
    await startNextAttemptOrThrow(step, attached, service, failure);
  }
};
