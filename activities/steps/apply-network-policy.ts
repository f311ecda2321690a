import { SessionFailureError } from "../../core/errors.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import { listStartedServices } from "../../store/sessions/steps.ts";
import type { StepHandler } from "../execution/active-step.ts";
import { attachToService } from "../execution/background-service.ts";
import { enforceSandboxNetworkPolicy } from "../lifecycle/network-policy.ts";

/**
 * Replaces the setup network policy with the session's policy. This is the last step, and its success makes the
 * session ready, so it also checks that the sandbox and all services are still running.
 */
export const applyNetworkPolicy: StepHandler<"applyNetworkPolicy"> = async (step) => {
  const { host, session, sandbox } = step;
  // If the policy is updated after this step has begun, the update request enforces it.
  if (sandbox.network !== session.networking)
    await step.applyChange((transaction) =>
      transaction.setNetworkPolicy(networkingFormat.parse(transaction.session.networking)),
    );
  await enforceSandboxNetworkPolicy(host, sandbox.id);
  for (const { id, name, attempt } of await listStartedServices(host.store.db, session.id)) {
    const service = await attachToService(host, { sessionId: session.id, stepId: id, attempt });
    if ((await service.run.getState()) === "claimed") continue;
    await service.failSessionOnExit(step.attempt, step.signal);
    throw new SessionFailureError("service_exited", `${name} is no longer running`);
  }
  await host.shells.assertAlive(step.target);
  return undefined;
};
