/**
 * The modules in this directory run before `npm ci` and the build, through Node.js's type stripping.
 * They may import only each other and Node.js's built-in modules.
 */
import { constants } from "node:os";
import { SetupError } from "./messages.ts";

const TERMINATION_SIGNALS = ["SIGHUP", "SIGINT", "SIGTERM"] as const;

/** Returns the exit code that a shell reports for a process that `signal` killed. */
export const getSignalExitCode = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

/** Makes `handler` the only handler of SIGHUP, SIGINT and SIGTERM. */
export function setTerminationHandler(handler: (signal: NodeJS.Signals) => void): void {
  for (const signal of TERMINATION_SIGNALS) process.removeAllListeners(signal).on(signal, handler);
}

/**
 * Runs a setup program. A `SetupError` is printed and exits with code 1.
 * Termination signals go through `process.exit`, whose `exit` event stops the running subprocesses.
 */
export async function runEntryPoint(main: () => Promise<void>): Promise<void> {
  setTerminationHandler((signal) => process.exit(getSignalExitCode(signal)));
  try {
    await main();
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    process.stderr.write(`${error.message}\n`);
    process.exit(1);
  }
}
