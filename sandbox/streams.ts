import { createInterface } from "node:readline";
import type { Readable } from "node:stream";

const MAX_TAIL_LENGTH = 2000;

/** Reads `stream` until it closes and returns its last `MAX_TAIL_LENGTH` characters. Untrusted output is unbounded. */
export function readStreamTail(stream: Readable): Promise<string> {
  let tail = "";
  stream.on("data", (chunk: Buffer) => (tail = (tail + chunk.subarray(-MAX_TAIL_LENGTH)).slice(-MAX_TAIL_LENGTH)));
  return new Promise((resolve) => {
    for (const event of ["end", "close", "error"]) stream.on(event, () => resolve(tail));
  });
}

/**
 * Returns an iterator over the lines of `input`. It is created eagerly, so lines that arrive before the caller iterates
 * are buffered, and an error before then does not crash the process.
 */
export function readLines(input: NodeJS.ReadableStream): AsyncIterableIterator<string> {
  return createInterface({ input })
    .on("error", () => {})
    [Symbol.asyncIterator]();
}

/**
 * Waits until a process writes to `stdout` or closes it. The engine can lose an end of stdin that arrives before the
 * process has started, so a process that reads stdin prints a line first and its caller waits for that.
 */
export function waitForFirstOutput(stdout: Readable): Promise<void> {
  return new Promise((resolve) => {
    for (const event of ["data", "end", "close"]) stdout.once(event, () => resolve());
  });
}
