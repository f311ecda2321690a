import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

const POLL_INTERVAL_MS = 50;

type Falsy = false | null | undefined;

/**
 * Polls `check` and returns its first truthy result. An error from `check` counts as a falsy result, and the last one
 * is included in the timeout error. `condition` completes the sentence "Timed out waiting until".
 */
export async function waitUntil<Result>(
  condition: string,
  check: () => Promise<Result | Falsy> | Result | Falsy,
  timeoutMs = 60_000,
): Promise<Result> {
  let lastError: unknown;
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(POLL_INTERVAL_MS)) {
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      lastError = error;
    }
  }
  throw new Error(`Timed out waiting until ${condition} (timeoutMs: ${timeoutMs})${lastError ? `: ${lastError}` : ""}`);
}
