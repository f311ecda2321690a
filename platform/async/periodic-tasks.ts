import { setMaxListeners } from "node:events";
import type { Logger } from "../telemetry/logger.ts";
import { sleepUnlessAborted } from "./timers.ts";

/** Runs background tasks repeatedly until `stop` is called. */
export class PeriodicTasks {
  readonly #abortController = new AbortController();
  readonly #loops: Promise<void>[] = [];
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log;
    setMaxListeners(0, this.signal);
  }

  /** Aborts when `stop` is called. */
  get signal(): AbortSignal {
    return this.#abortController.signal;
  }

  /**
   * Runs `task` immediately, and again `intervalMs` after each run ends, even if it failed. Consecutive identical errors
   * are logged once. `description` is a verb phrase for that log message, such as "send webhooks".
   */
  scheduleTask(intervalMs: number, description: string, task: (signal: AbortSignal) => Promise<void>): void {
    const { signal } = this;
    const runLoop = async () => {
      let previousError = "";
      while (!signal.aborted) {
        try {
          await task(signal);
          previousError = "";
        } catch (err) {
          const isNewError = String(err) !== previousError;
          if (isNewError && !signal.aborted) this.#log.warn({ err }, `could not ${description}; retrying`);
          previousError = String(err);
        }
        await sleepUnlessAborted(intervalMs, signal);
      }
    };
    this.#loops.push(runLoop());
  }

  /** Aborts `signal` and waits for the running tasks to return. */
  async stop(): Promise<void> {
    this.#abortController.abort();
    await Promise.all(this.#loops);
  }
}

/** Calls `processItem` on each item in sequence, continuing after failures, and then throws the first error. */
export async function forEachSettled<Item>(
  items: Item[],
  processItem: (item: Item) => Promise<unknown>,
): Promise<void> {
  const errors: unknown[] = [];
  for (const item of items) await processItem(item).catch((error) => errors.push(error));
  if (errors.length > 0) throw errors[0];
}
