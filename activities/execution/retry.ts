/**
 * Classifies the errors of a sandbox activity: retried in the activity, retried by Temporal, or fatal to the session.
 */
import { ApplicationFailure } from "@temporalio/activity";
import pRetry from "p-retry";
import { getErrorMessage, SessionFailureError, SupersededError } from "../../core/errors.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import { isStoreUnavailableError } from "../../store/database/open.ts";
import type { FailureSource } from "../../store/sessions/failures.ts";
import { ignoreSupersededError } from "../../store/sessions/transaction.ts";
import type { HostContext } from "../host-context.ts";
import { blockNetworkAndFailSession } from "../lifecycle/fail-session.ts";
import { withHeartbeat } from "./heartbeat.ts";

/** The number of attempts, over about 30 s, after which an unexpected error fails the session. */
export const MAX_ATTEMPTS = 20;
/** An attempt that ran for longer than this was making progress, so the attempt count and the backoff are reset. */
const ATTEMPT_RESET_THRESHOLD_MS = 10_000;
const MAX_RETRY_DELAY_MS = 2000;

/** One attempt of an operation on a sandbox. */
export interface RetryableOperation {
  /** The epoch, and the step attempt if there is one, to which a failure is attributed. */
  failureSource: FailureSource;
  execute(): Promise<void>;
  /** Creates the session's error after `MAX_ATTEMPTS` unexpected errors. `cause` is the last one's message. */
  createExhaustedError(cause: string): Promise<SessionFailureError>;
}

/** Marks an error as retryable within the activity. p-retry would not retry an unwrapped `TypeError`. */
class RetryableAttemptError extends Error {}

/** Creates a failure that holds only the error code, because a message can contain a command's output. */
const createNonRetryableFailure = (code: string) =>
  ApplicationFailure.nonRetryable(`${code}; the session's error has the details`, code);

/**
 * Retries an operation until it succeeds or fails the session. `beginAttempt` runs before each attempt, and returns
 * `undefined` if there is nothing to do.
 *
 * If the engine or the store is unavailable, the error is rethrown, and Temporal retries the activity without limit.
 */
export function retryOrFailSession(
  host: HostContext,
  beginAttempt: (signal: AbortSignal) => Promise<RetryableOperation | undefined>,
): Promise<void> {
  let failureCount = 0;

  async function runAttempt(signal: AbortSignal): Promise<void> {
    const operation = await beginAttempt(signal).catch((error) => {
      throw error instanceof SupersededError ? createNonRetryableFailure("superseded") : error;
    });
    if (!operation) return;
    const startedAt = Date.now();
    try {
      await operation.execute();
    } catch (error) {
      signal.throwIfAborted();
      if (isStoreUnavailableError(error)) throw error;
      failureCount = Date.now() - startedAt > ATTEMPT_RESET_THRESHOLD_MS ? 1 : failureCount + 1;
      // `SupersededError` means that a concurrent attempt advanced the step. `beginAttempt` reloads its state.
      if (!(error instanceof SupersededError)) await failSessionUnlessRetryable(host, operation, error, failureCount);
      throw new RetryableAttemptError(`attempt ${failureCount} failed`, { cause: error });
    }
  }

  return withHeartbeat((signal) =>
    pRetry(() => runAttempt(signal), {
      retries: Number.POSITIVE_INFINITY,
      // p-retry's own backoff cannot be reset, so `shouldRetry` applies the delay.
      minTimeout: 0,
      async shouldRetry({ error }) {
        if (!(error instanceof RetryableAttemptError)) return false;
        await sleepUnlessAborted(Math.min(10 * 2 ** failureCount, MAX_RETRY_DELAY_MS), signal);
        return true;
      },
    }),
  );
}

/** Returns if the operation should be retried. Otherwise fails the session, and throws a non-retryable failure. */
async function failSessionUnlessRetryable(
  host: HostContext,
  operation: RetryableOperation,
  error: unknown,
  failureCount: number,
): Promise<void> {
  if (!(error instanceof SessionFailureError)) {
    // Throws if the engine is unavailable, which must not fail the session.
    await host.provider.ping();
    const logFields = { ...operation.failureSource, failureCount, err: error };
    if (failureCount < MAX_ATTEMPTS) return host.log.debug(logFields, "retrying a step");
    host.log.error(logFields, `a step failed after ${MAX_ATTEMPTS} attempts`);
  }
  const failure =
    error instanceof SessionFailureError ? error : await operation.createExhaustedError(getErrorMessage(error));
  const recordedFailure = await blockNetworkAndFailSession(host, operation.failureSource, failure).catch(
    ignoreSupersededError,
  );
  if (recordedFailure) throw createNonRetryableFailure(recordedFailure.code);
}
