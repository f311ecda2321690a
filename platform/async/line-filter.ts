/**
 * Evaluates a caller-supplied regular expression on a worker thread with a timeout, so that catastrophic backtracking
 * cannot block the event loop. This module is also that thread's entry point.
 */
import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { createValidationError } from "../../core/errors.ts";

const TIMEOUT_MS = 2000;

/** For each queue key, a promise that resolves when the last queued filter has finished. */
const queueTails = new Map<string, Promise<unknown>>();

async function filterOnWorkerThread(pattern: string, texts: string[]): Promise<string[]> {
  const thread = new Worker(new URL(import.meta.url), { workerData: { pattern, texts } });
  const timeoutController = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  thread.once("online", () => (timer = setTimeout(() => timeoutController.abort(), TIMEOUT_MS)));
  try {
    // Listen before `online`: under load, the message can arrive in the same event loop iteration as that event.
    const [filteredTexts] = await once(thread, "message", { signal: timeoutController.signal });
    return filteredTexts;
  } catch {
    throw createValidationError("filter_lines", `took more than ${TIMEOUT_MS / 1000} s on this output; simplify it`);
  } finally {
    clearTimeout(timer);
    await thread.terminate();
  }
}

/**
 * Returns each of `texts` with only the lines that match `pattern`. Calls with the same `queueKey` run one at a time,
 * so that one caller can neither occupy every core nor delay another caller's filters.
 */
export function filterLines(queueKey: string, pattern: string, texts: string[]): Promise<string[]> {
  if (texts.every((text) => text === "")) return Promise.resolve(texts);
  const result = (queueTails.get(queueKey) ?? Promise.resolve()).then(() => filterOnWorkerThread(pattern, texts));
  const tail: Promise<unknown> = result
    .catch(() => {})
    .then(() => queueTails.get(queueKey) === tail && queueTails.delete(queueKey));
  queueTails.set(queueKey, tail);
  return result;
}

if (!isMainThread && workerData?.pattern !== undefined) {
  const expression = new RegExp(workerData.pattern);
  const keepMatchingLines = (text: string) =>
    text
      .split(/(?<=\n)/)
      .filter((line) => expression.test(line.replace(/\r?\n$/, "")))
      .join("");
  parentPort?.postMessage(workerData.texts.map(keepMatchingLines));
}
