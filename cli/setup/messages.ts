/** A setup failure whose message tells the user what to do, and is printed without a stack trace. */
export class SetupError extends Error {}

/** Prints a progress line to stderr, because stdout carries results that a caller evaluates. */
export function logProgress(message: string): void {
  process.stderr.write(`==> ${message}\n`);
}
