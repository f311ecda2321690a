import { SandboxLostError, type SessionFailureError } from "../../core/errors.ts";
import { type FailureSource, failSession, findFailingStep } from "../../store/sessions/failures.ts";
import { withSessionTransaction } from "../../store/sessions/transaction.ts";
import { findSandboxTarget, type HostContext } from "../host-context.ts";
import { collectNetworkDenials } from "./network-denials.ts";
import { enforceSandboxNetworkPolicy } from "./network-policy.ts";

/**
 * Moves a session to `failed` or `uncertain`. The network is blocked first, so that no caller sees a failed session
 * that still has network access. Returns the recorded error: `failure`, or a `SandboxLostError` if the sandbox is lost.
 */
export async function blockNetworkAndFailSession(
  host: HostContext,
  failureSource: FailureSource,
  failure: SessionFailureError,
): Promise<SessionFailureError> {
  const sandbox = await withSessionTransaction(host.store, failureSource.sessionId, async (transaction) => {
    // Throws `SupersededError` if `failureSource` is no longer current.
    await findFailingStep(transaction, failureSource);
    await transaction.setNetworkPolicy({ type: "none" });
    return transaction.findSandbox();
  });
  const target = sandbox && findSandboxTarget(sandbox);
  // Errors are only logged: an unreachable gateway receives every sandbox's policy once it is reachable again.
  const tryEnforcePolicy = async () => {
    if (!target) return;
    const { sandboxId } = target;
    await enforceSandboxNetworkPolicy(host, sandboxId).catch((err) =>
      host.log.warn({ sandboxId, err }, "could not send the network policy to the gateway"),
    );
  };
  await tryEnforcePolicy();
  // The session's error lists the connections that were denied during the step.
  if (target) await collectNetworkDenials(host).catch(() => {});

  let recordedFailure = failure;
  try {
    if (target && !(failure instanceof SandboxLostError)) await host.shells.assertAlive(target);
  } catch (error) {
    // If the command was killed together with its sandbox, its outcome is unknown rather than a failure.
    if (!(error instanceof SandboxLostError)) throw error;
    recordedFailure = error;
  }
  await failSession(host.store, failureSource, recordedFailure);
  host.log.info({ ...failureSource, code: recordedFailure.code }, "the session failed");
  await tryEnforcePolicy();
  return recordedFailure;
}
