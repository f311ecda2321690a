import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import { listSessionSandboxes, type SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { selectSteps } from "../../store/sessions/steps.ts";
import { attachToService } from "../execution/background-service.ts";
import type { HostContext } from "../host-context.ts";

/** The maximum time for which flushing the step logs delays a removal. */
const LOG_FLUSH_TIMEOUT_MS = 500;
/** Waiting sessions start their containers when a build ends, and a concurrent removal would double that time. */
const BUILD_REMOVAL_DELAY_MS = 400;

/** Stores the remaining output of services and interrupted steps. */
async function flushStepLogs(host: HostContext, sandbox: SandboxRow): Promise<void> {
  const session = await findSession(host.store, sandbox.session_id);
  if (session?.sandbox_id !== sandbox.id) return;
  const unfinishedSteps = await selectSteps(host.store.db, session.id)
    .where("ticket", "is not", null)
    .where("exit_code", "is", null)
    .execute();
  for (const { id, attempt } of unfinishedSteps) {
    await (await attachToService(host, { sessionId: session.id, stepId: id, attempt })).syncLog();
  }
}

/** Flushes the step logs and removes the sandbox, which kills every process in it. */
export async function removeSandbox(host: HostContext, sandbox: SandboxRow): Promise<void> {
  await sleepUnlessAborted(LOG_FLUSH_TIMEOUT_MS, undefined, flushStepLogs(host, sandbox));
  await host.provider.remove(sandbox.id);
  host.shells.close(sandbox.id);
}

/** Removes the session's ended sandboxes from this host. */
export async function removeSessionSandboxes(host: HostContext, sessionId: string): Promise<void> {
  for (const sandbox of await listSessionSandboxes(host.store, sessionId)) {
    if (!sandbox.ended || sandbox.host_id !== host.id) continue;
    if (sandbox.purpose === "build") await sleepUnlessAborted(BUILD_REMOVAL_DELAY_MS);
    await removeSandbox(host, sandbox);
  }
}
