import type { ResolveInput } from "../../core/schemas/requests.ts";
import { connectWithRetry } from "../connect.ts";
import { EXIT_CODES } from "../exit-codes.ts";
import type { JsonOption } from "../output/print.ts";
import { createProgressContext } from "../output/progress-context.ts";
import { followSession, reportSetupResult } from "../output/session-progress.ts";
import { resetStepsToPending } from "../output/step-list.ts";

/** `berth resolve`: applies `action` to a failed or uncertain session, and displays its steps until its setup ends. */
export async function resolveSessionCommand(
  sessionId: string,
  action: ResolveInput["action"],
  options: JsonOption & { step?: string; attempt?: number },
): Promise<void> {
  const sandbox = (await connectWithRetry()).sandbox(sessionId);
  const { error, steps } = await sandbox.get();
  const stoppedStep = steps.find(({ id }) => id === error?.step_id);
  const lastEvent = await sandbox.lastEvent();
  // The step and attempt are preconditions, so that the action is never applied to a later attempt.
  await sandbox.resolve({
    action,
    step_id: options.step ?? stoppedStep?.id,
    attempt: options.attempt ?? stoppedStep?.attempt,
  });
  const progress = createProgressContext(options);
  const initialSteps = action === "recreate" ? resetStepsToPending(steps) : steps;
  await reportSetupResult(sessionId, followSession(sandbox, initialSteps, progress, lastEvent?.id), progress, options);
  if (action === "fail") process.exitCode = EXIT_CODES.ok;
}
