import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthError } from "./errors.ts";
import { type Connection, type RequestOptions, requestJson } from "./transport.ts";

export const INITIAL_RETRY_DELAY_MS = 100;
const MAX_RETRY_DELAY_MS = 2000;

const RETRYABLE_CODES: readonly BerthError["code"][] = [
  "unreachable",
  "unavailable",
  "outcome_unknown",
  "rate_limited",
];

const isRetryable = (error: unknown) => error instanceof BerthError && RETRYABLE_CODES.includes(error.code);

/**
 * Calls `operation`, and retries retryable errors with exponential backoff and jitter. `operation` must be idempotent:
 * a read, a deletion, or a request with an idempotency key.
 *
 * This differs from `p-retry` in two ways that callers need. `retrySeconds` counts from the first failure, so a long
 * poll does not use it up. `signal` aborts only the backoff, so a successful result is never discarded.
 */
export async function withRetry<Result>(
  { retrySeconds }: Connection,
  signal: AbortSignal | undefined,
  operation: () => Promise<Result>,
): Promise<Result> {
  let deadline: number | undefined;
  for (let delayMs = INITIAL_RETRY_DELAY_MS; ; delayMs = Math.min(2 * delayMs, MAX_RETRY_DELAY_MS)) {
    try {
      return await operation();
    } catch (error) {
      deadline ??= Date.now() + retrySeconds * 1000;
      if (!isRetryable(error) || Date.now() >= deadline) throw error;
      await sleep(delayMs * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }
}

/** Calls `requestJson` through `withRetry`. The request must be idempotent. */
export function requestJsonWithRetry<Result>(
  connection: Connection,
  method: string,
  path: string,
  options: RequestOptions = {},
): Promise<Result> {
  return withRetry(connection, options.signal, () => requestJson<Result>(connection, method, path, options));
}

/** Returns the header that makes a create request safe to retry. `key` defaults to a random UUID. */
export const buildIdempotencyHeaders = (key: string = randomUUID()) => ({ "idempotency-key": key });
