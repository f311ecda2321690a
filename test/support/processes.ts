/** Runs a child process to completion. */
import { execFile } from "node:child_process";
import { resolve } from "node:path";

/** Environment variables that are merged over `process.env`. The value `undefined` unsets a variable. */
export type EnvOverrides = Record<string, string | undefined>;

/** The built `berth` command of this checkout. Tests run with the repository root as their working directory. */
export const CLI_PATH = resolve("dist/cli/main.js");

const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;

export interface ProcessResult {
  code: number;
  stdout: string;
  stderr: string;
}

/** Runs `program` and returns its exit code and output. The code is 1 if it could not start or a signal ended it. */
export function runProcess(program: string, args: string[], env: EnvOverrides = {}): Promise<ProcessResult> {
  const { promise, resolve } = Promise.withResolvers<ProcessResult>();
  execFile(program, args, { env: { ...process.env, ...env }, maxBuffer: MAX_OUTPUT_BYTES }, (error, stdout, stderr) =>
    resolve({ code: error ? Number(error.code) || 1 : 0, stdout, stderr }),
  );
  return promise;
}

/** Runs `program` and returns its trimmed stdout. Throws if the exit code is not 0. */
export async function runOrThrow(program: string, args: string[], env: EnvOverrides = {}): Promise<string> {
  const { code, stdout, stderr } = await runProcess(program, args, env);
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${code}: ${stderr}`);
  return stdout.trim();
}
