import { SandboxLostError, SessionFailureError } from "../../core/errors.ts";
import type { EpochInput } from "../../core/protocols/workflow.ts";
import { runIdFormat } from "../../core/stored/sandbox.ts";
import { detectSandboxLoss } from "../../sandbox/provider.ts";
import type { SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { getEffectiveNetworkPolicy } from "../../store/sessions/network-policy.ts";
import { readSpec } from "../../store/sessions/specs.ts";
import { selectSteps } from "../../store/sessions/steps.ts";
import { withSessionTransaction } from "../../store/sessions/transaction.ts";
import { retryOrFailSession } from "../execution/retry.ts";
import type { HostContext } from "../host-context.ts";
import { enforceSandboxNetworkPolicy } from "./network-policy.ts";

/**
 * Returns the sandbox's running container, or throws `SandboxLostError`. A restarted container is accepted only if the
 * restart was already recorded, so that the caller knew of it when resolving the session.
 */
async function requireRunningTarget(host: HostContext, sandbox: SandboxRow) {
  const inspection = await host.provider.inspect(sandbox.id);
  const loss = detectSandboxLoss(inspection, sandbox.started_at);
  if (inspection.state === "running" && (!loss || loss === sandbox.loss))
    return { sandboxId: sandbox.id, ...inspection.instance };
  throw new SandboxLostError(loss ?? "sandbox_stopped");
}

/** Prepares a failed session's sandbox for a new epoch: kills the failed step's processes, and restores the network. */
export function reopenSandbox(host: HostContext, epoch: EpochInput): Promise<void> {
  const { store } = host;
  return retryOrFailSession(host, async () => {
    const { session, sandbox } = await withSessionTransaction(store, epoch.sessionId, async (transaction) => {
      transaction.assertEpochAndPhase(epoch, "initializing");
      return { session: transaction.session, sandbox: await transaction.findSandbox() };
    });
    if (!sandbox) return undefined;
    return {
      failureSource: epoch,
      createExhaustedError: async (cause) =>
        new SessionFailureError("internal_error", `could not reopen sandbox ${sandbox.id}: ${cause}`),
      async execute() {
        const spec = await readSpec(store, session);
        const target = await requireRunningTarget(host, sandbox);
        const steps = await selectSteps(store.db, session.id).where("state", "in", ["pending", "skipped"]).execute();
        for (const step of steps) {
          if (!step.ticket) continue;
          const runId = runIdFormat.parse(step.ticket);
          const shell = await host.shells.get(target, runId.user);
          await shell.getRun(runId.name).stop();
        }
        await withSessionTransaction(store, session.id, async (transaction) => {
          transaction.assertEpochAndPhase(epoch, "initializing");
          await transaction.updateSandbox({ started_at: target.startedAt, pid: target.pid, loss: null });
          await transaction.setNetworkPolicy(await getEffectiveNetworkPolicy(transaction, spec));
        });
        await enforceSandboxNetworkPolicy(host, sandbox.id);
      },
    };
  });
}
