import { ApiError } from "../../core/errors.ts";

/** The capacity of a bucket, in seconds of traffic at the configured rate. */
const BURST_SECONDS = 5;

/** A token bucket for each key. Buckets are local to this API process. */
export class RateLimiter {
  readonly #requestsPerSecond: number;
  /** The `performance.now()` time at which each key's bucket is full again. */
  readonly #refilledAtByKey = new Map<string, number>();

  constructor(requestsPerSecond: number) {
    this.#requestsPerSecond = requestsPerSecond;
  }

  /** Removes one token from the bucket of `key`, or throws `rate_limited` if the bucket is empty. */
  consumeToken(key: string, now = performance.now()): void {
    const refilledAt = Math.max(now, this.#refilledAtByKey.get(key) ?? 0) + 1000 / this.#requestsPerSecond;
    if (refilledAt - now > BURST_SECONDS * 1000) {
      throw new ApiError(
        "rate_limited",
        `Rate limit exceeded: a key may make ${this.#requestsPerSecond} requests a second. Try again.`,
      );
    }
    this.#refilledAtByKey.set(key, refilledAt);
  }
}
