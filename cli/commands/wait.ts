import { connectWithRetry } from "../connect.ts";
import type { JsonOption } from "../output/print.ts";
import { createProgressContext } from "../output/progress-context.ts";
import { printAndFollowSession, reportSetupResult } from "../output/session-progress.ts";

/**
 * `berth wait`: displays a session's steps until its setup ends. Past events are not replayed, so that an earlier
 * failure that has been resolved does not end the wait.
 */
export async function waitForSessionCommand(sessionId: string, options: JsonOption): Promise<void> {
  const sandbox = (await connectWithRetry()).sandbox(sessionId);
  const progress = createProgressContext(options);
  const lastEvent = await sandbox.lastEvent();
  const setupResult = printAndFollowSession(sandbox, await sandbox.get(), progress, lastEvent?.id);
  await reportSetupResult(sessionId, setupResult, progress, options);
}
