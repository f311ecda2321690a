/**
 * Returns a signal that aborts on the first SIGINT, so that the command can clean up. A second SIGINT kills the
 * process.
 */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  process.once("SIGINT", () => controller.abort(Object.assign(new Error("Interrupted."), { code: "interrupted" })));
  return controller.signal;
}
