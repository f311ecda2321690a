import { type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { SetupError } from "./messages.ts";

const MAX_ERROR_OUTPUT_LINES = 40;

export class SubprocessError extends SetupError {}

/** Returns true if a directory in `PATH` has a file named `command`. */
export function hasCommand(command: string): boolean {
  return (process.env.PATH ?? "").split(delimiter).some((directory) => existsSync(join(directory, command)));
}

/**
 * Runs a command with its output captured, and returns its trimmed stdout.
 * The command has its own process group, which gets SIGTERM if this process exits first.
 *
 * @throws SubprocessError with the output tail, if the command exits with a code other than 0.
 */
export async function runSubprocess(command: string, args: string[], options: SpawnOptions = {}): Promise<string> {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], detached: true, ...options });
  let stdout = "";
  let combinedOutput = "";
  child.stdout?.setEncoding("utf8").on("data", (chunk: string) => {
    stdout += chunk;
    combinedOutput += chunk;
  });
  child.stderr?.setEncoding("utf8").on("data", (chunk: string) => {
    combinedOutput += chunk;
  });
  const terminateProcessGroup = () => {
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGTERM");
  };
  process.on("exit", terminateProcessGroup);
  try {
    await once(child, "close");
  } catch (error) {
    throw new SubprocessError(`${command} could not be started: ${error}`);
  } finally {
    process.off("exit", terminateProcessGroup);
  }
  if (child.exitCode === 0) return stdout.trim();
  const outputTail = combinedOutput.trimEnd().split("\n").slice(-MAX_ERROR_OUTPUT_LINES).join("\n");
  const summary = `${[command, ...args].join(" ")} exited with ${child.signalCode ?? `code ${child.exitCode}`}`;
  throw new SubprocessError(`${outputTail}\n${summary}`.trimStart());
}

/** Like `runSubprocess`, but returns `undefined` if the command fails or is not installed. */
export function tryRunSubprocess(command: string, args: string[], options?: SpawnOptions): Promise<string | undefined> {
  return runSubprocess(command, args, options).catch(() => undefined);
}
