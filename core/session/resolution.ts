/** Validates a request to resolve a failed or uncertain session. */
import { ApiError, type SandboxLossCode } from "../errors.ts";
import type { OperationName } from "../plan/spec.ts";
import type { ResolveRequest } from "../schemas/requests.ts";
import type { Phase } from "./phases.ts";

export interface SessionFailureState {
  phase: Phase;
  /** The step at which the session stopped, or undefined if the failure was outside any step. */
  step: { id: string; attempt: number; operation: OperationName } | undefined;
  loss: SandboxLossCode | null;
  isHostOnline: boolean;
}

/** A `ready` session must have a running sandbox with its network policy applied. */
const UNSKIPPABLE_OPERATIONS: readonly OperationName[] = ["resolveImage", "createContainer", "applyNetworkPolicy"];

const createCannotResolveError = (cause: string) => new ApiError("cannot_resolve", `action: ${cause}`, "action");

/**
 * Throws `nothing_to_resolve` if the session is neither failed nor uncertain, `stale_attempt` if the request refers to
 * another step or attempt, and `cannot_resolve` if `action` is not possible in `state`.
 */
export function assertResolvable({ action, step_id, attempt }: ResolveRequest, state: SessionFailureState): void {
  const { phase, step, loss, isHostOnline } = state;
  if (phase !== "failed" && phase !== "uncertain") {
    throw new ApiError(
      "nothing_to_resolve",
      `The session is ${phase}; only a failed or uncertain session can be resolved.`,
    );
  }
  const location = step ? `at attempt ${step.attempt} of ${step.id}` : "outside any step";
  if (step_id != null && step_id !== step?.id) {
    throw new ApiError("stale_attempt", `step_id: the session stopped ${location}`, "step_id");
  }
  if (attempt != null && attempt !== step?.attempt) {
    throw new ApiError("stale_attempt", `attempt: the session stopped ${location}`, "attempt");
  }
  if (action === "recreate" || action === "fail") return;

  if (loss === "sandbox_stopped" || loss === "sandbox_vanished") {
    throw createCannotResolveError('must be "recreate" or "fail", because the sandbox is no longer running');
  }
  if (loss === "host_lost" && !isHostOnline) {
    throw createCannotResolveError('must be "recreate" or "fail" while the host is offline');
  }
  if (action !== "skip") return;
  if (!step) throw createCannotResolveError('cannot be "skip", because the session did not stop at a step');
  if (UNSKIPPABLE_OPERATIONS.includes(step.operation)) {
    throw createCannotResolveError(`step ${step.id} cannot be skipped`);
  }
}
