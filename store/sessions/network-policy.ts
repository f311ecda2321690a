import type { Networking } from "../../core/network/policy.ts";
import type { ResolvedSpec } from "../../core/plan/spec.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import type { Store } from "../store.ts";
import { selectSteps } from "./steps.ts";
import { type SessionRow, type SessionTransaction, withSessionTransaction } from "./transaction.ts";

/**
 * The setup policy applies until the network step starts, and never again once an agent may have run in the sandbox.
 */
async function isUnderSetupPolicy(transaction: SessionTransaction): Promise<boolean> {
  const networkStep = await selectSteps(transaction.db, transaction.session.id)
    .where("operation", "=", "applyNetworkPolicy")
    .executeTakeFirst();
  return networkStep?.state === "pending" && !(await transaction.findSandbox())?.was_ready;
}

/**
 * Changes a session's network policy. If it has failed or is under the setup policy, the change applies when it becomes
 * ready.
 */
export function changeNetworking(
  store: Store,
  sessionId: string,
  networking: Networking,
  changedBy: string,
): Promise<SessionRow> {
  return withSessionTransaction(store, sessionId, async (transaction) => {
    await transaction.updateSession({ networking: networkingFormat.stringify(networking) });
    await transaction.emitEvents({ type: "session.networking_changed", networking, changed_by: changedBy });
    const { phase } = transaction.session;
    if (phase === "ready" || (phase === "initializing" && !(await isUnderSetupPolicy(transaction)))) {
      await transaction.setNetworkPolicy(networking);
    }
    return transaction.session;
  });
}

/** Returns the policy under which the session's remaining steps run. */
export async function getEffectiveNetworkPolicy(
  transaction: SessionTransaction,
  spec: ResolvedSpec,
): Promise<Networking> {
  if (await isUnderSetupPolicy(transaction)) return spec.setupNetworking;
  return networkingFormat.parse(transaction.session.networking);
}
