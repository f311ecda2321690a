/** The error classes that all layers share. */

/** The HTTP status of each API error code. */
export const HTTP_STATUS_BY_ERROR_CODE = {
  invalid_request: 400,
  is_directory: 400,
  environment_archived: 400,
  invalid_config_type_change: 400,
  unauthenticated: 401,
  forbidden: 403,
  command_denied: 403,
  not_found: 404,
  environment_not_found: 404,
  idempotency_conflict: 409,
  stale_version: 409,
  already_attached: 409,
  session_not_ready: 409,
  session_ended: 409,
  sandbox_not_running: 409,
  nothing_to_resolve: 409,
  stale_attempt: 409,
  cannot_resolve: 409,
  host_draining: 409,
  port_closed: 409,
  disk_full: 409,
  too_large: 413,
  rate_limited: 429,
  session_limit: 429,
  process_limit: 429,
  internal_error: 500,
  outcome_unknown: 502,
  unavailable: 503,
} as const;

export type ApiErrorCode = keyof typeof HTTP_STATUS_BY_ERROR_CODE;

/** An error that is returned to the API caller. Its message must not contain a confidential value. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly code: ApiErrorCode;
  /** The path of the request field that caused the error, such as `config.limits.cpus`. */
  readonly field: string | undefined;

  constructor(code: ApiErrorCode, message: string, field?: string) {
    super(message);
    this.code = code;
    this.field = field;
  }
}

/** Returns an `invalid_request` error with the message `field: cause`. */
export function createValidationError(field: string, cause: string): ApiError {
  return new ApiError("invalid_request", `${field}: ${cause}`, field);
}

/** Returns the error for an idempotency key that is reused with a different request. */
export const createIdempotencyConflictError = () =>
  new ApiError("idempotency_conflict", "Idempotency-Key: was already used for a different request", "Idempotency-Key");

/** The phase that a session enters for each failure code, during setup or after it was `ready`. */
export const PHASE_BY_FAILURE_CODE = {
  image_unavailable: "failed",
  container_failed: "failed",
  limit_unenforceable: "failed",
  gateway_unavailable: "failed",
  user_unavailable: "failed",
  command_failed: "failed",
  timed_out: "failed",
  out_of_memory: "failed",
  disk_full: "failed",
  invalid_export: "failed",
  service_not_ready: "failed",
  service_exited: "failed",
  internal_error: "failed",
  outcome_unknown: "uncertain",
  sandbox_stopped: "uncertain",
  sandbox_restarted: "uncertain",
  sandbox_vanished: "uncertain",
  host_lost: "uncertain",
} as const;

export type SessionFailureCode = keyof typeof PHASE_BY_FAILURE_CODE;

/** A non-retryable failure. The session becomes `failed` or `uncertain`, and waits for the caller to resolve it. */
export class SessionFailureError extends Error {
  override readonly name: string = "SessionFailureError";
  readonly code: SessionFailureCode;
  readonly exitCode: number | null;

  constructor(code: SessionFailureCode, message: string, exitCode: number | null = null) {
    super(message);
    this.code = code;
    this.exitCode = exitCode;
  }
}

const SANDBOX_LOSS_MESSAGES = {
  sandbox_stopped: "the sandbox stopped",
  sandbox_restarted: "the sandbox was restarted, which terminated its processes",
  sandbox_vanished: "the sandbox was removed from its engine",
  host_lost: "the sandbox's host stopped responding",
} satisfies Partial<Record<SessionFailureCode, string>>;

export type SandboxLossCode = keyof typeof SANDBOX_LOSS_MESSAGES;

/** The sandbox has stopped, restarted or been removed, or its host is unreachable. */
export class SandboxLostError extends SessionFailureError {
  override readonly name = "SandboxLostError";
  override readonly code: SandboxLossCode;

  constructor(code: SandboxLossCode) {
    super(code, SANDBOX_LOSS_MESSAGES[code]);
    this.code = code;
  }
}

/** The session's epoch, phase or step attempt has changed. The stale attempt must stop without recording a result. */
export class SupersededError extends Error {
  override readonly name = "SupersededError";

  constructor() {
    super("the attempt was superseded by a later change to the session");
  }
}

/** The connection to the engine or to a sandbox failed. The sandbox itself may still be running. */
export class DisconnectedError extends Error {
  override readonly name = "DisconnectedError";
}

/** Returns the message of an `Error`, or any other thrown value as a string. */
export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/**
 * The database server or object store is unreachable or overloaded, so the operation can be retried. A write that fails
 * with this error may still have been applied, if only its response was lost.
 */
export class StoreUnavailableError extends Error {
  override readonly name = "StoreUnavailableError";

  constructor(server: "PostgreSQL" | "S3", cause: unknown) {
    // ECONNREFUSED for a host name with several addresses is an AggregateError, which has a code but an empty message.
    const { message, code } = cause as { message?: string; code?: string };
    super(`${server}: ${message || code}`, { cause });
  }
}
