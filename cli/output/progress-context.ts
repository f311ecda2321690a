import { createInterruptSignal } from "../interrupt.ts";
import type { JsonOption } from "./print.ts";
import { Screen } from "./screen.ts";

/** Where a long-running operation displays its progress, and the signal that aborts on Ctrl-C. */
export interface ProgressContext {
  screen: Screen;
  signal: AbortSignal;
}

/** Creates a command's context. With `--json`, progress goes to stderr, so that stdout contains only the result. */
export function createProgressContext({ json }: JsonOption): ProgressContext {
  return { screen: new Screen(json ? process.stderr : process.stdout), signal: createInterruptSignal() };
}
