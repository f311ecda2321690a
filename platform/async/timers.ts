import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

/** Sleeps for `durationMs`, or until `signal` aborts or `interrupt` settles, whichever is first. Never rejects. */
export async function sleepUnlessAborted(
  durationMs: number,
  signal?: AbortSignal,
  interrupt?: Promise<unknown>,
): Promise<void> {
  if (signal?.aborted) return;
  const { promise, resolve } = Promise.withResolvers<unknown>();
  const timer = setTimeout(resolve, durationMs);
  signal?.addEventListener("abort", resolve);
  interrupt?.then(resolve, resolve);
  await promise;
  clearTimeout(timer);
  signal?.removeEventListener("abort", resolve);
}

/**
 * Calls `operation` with a signal that aborts when `signal` does, or after `timeoutMs`.
 * Unlike `AbortSignal.any` with `AbortSignal.timeout`, that signal never aborts after `operation` has settled, so the
 * result can keep using it.
 */
export async function withTimeout<Result>(
  timeoutMs: number,
  signal: AbortSignal,
  operation: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  const abort = () => controller.abort();
  const timer = setTimeout(abort, signal.aborted ? 0 : timeoutMs);
  signal.addEventListener("abort", abort);
  try {
    return await operation(controller.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}
