import { isUtf8 } from "node:buffer";
import type { ProcessReport, SandboxProcess } from "../../client/client.ts";
import { createValidationError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import { connectWithRetry } from "../connect.ts";
import { EXIT_CODES } from "../exit-codes.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { type JsonOption, printJson, printWarning, writeWithBackpressure } from "../output/print.ts";

type ExecOptions = JsonOption & { timeout?: number; cwd?: string; env?: string[]; stdin?: boolean };
type ExitStatus = Pick<ProcessReport, "exit_code" | "timed_out" | "oom_killed" | "truncated">;

/** Parses the `--env` options. `NAME` without a value reads the local variable, which keeps a secret out of argv. */
function parseEnvOptions(assignments: string[]): Record<string, string> {
  const entries = assignments.map((assignment) => {
    const [name = "", value = process.env[name]] = assignment.split(/=(.*)/s, 2);
    if (value === undefined)
      throw createValidationError("--env", `${name} is not set in the local environment; use NAME=VALUE`);
    return [name, value];
  });
  return Object.fromEntries(entries);
}

async function readStdin(): Promise<string> {
  const error = createValidationError("--stdin", "accepts at most 1 MiB of UTF-8 text; use berth cp for other data");
  let bytes = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MAX.stdinBytes) throw error;
  }
  if (!isUtf8(bytes)) throw error;
  return bytes.toString();
}

/** Copies the remote process's stdout and stderr to this process's, until it exits. */
async function streamOutput(remoteProcess: SandboxProcess, signal: AbortSignal): Promise<ExitStatus> {
  let truncated = false;
  for await (const event of remoteProcess.follow({ signal })) {
    if (event.type === "exit") return { ...event, truncated };
    truncated ||= event.truncated;
    for (const streamName of ["stdout", "stderr"] as const) {
      const base64 = event[`${streamName}_base64`];
      await writeWithBackpressure(process[streamName], base64 ? Buffer.from(base64, "base64") : event[streamName]);
    }
  }
  throw new Error(`The output stream of ${remoteProcess.id} ended before the process exited.`);
}

/** Warns about an abnormal exit, and sets this process's exit code. */
function reportExitStatus(status: ExitStatus, { json }: JsonOption): void {
  if (json) printJson(status);
  else if (status.timed_out) printWarning("the command timed out");
  else if (status.oom_killed) printWarning("the command ran out of memory");
  if (status.exit_code === null) printWarning("the sandbox was lost, so the command's exit code is unknown");
  const isOutputLost = status.truncated && !json;
  if (isOutputLost)
    printWarning(
      "some output was lost because it was written faster than it was read; write it to a file, and use berth cp",
    );
  const exitCode = status.timed_out ? EXIT_CODES.timedOut : (status.exit_code ?? EXIT_CODES.uncertain);
  process.exitCode = exitCode === EXIT_CODES.ok && isOutputLost ? EXIT_CODES.failed : exitCode;
}

/** `berth exec`: runs a command as a background process, so that its output can be streamed and Ctrl-C can kill it. */
export async function runExecCommand(
  sessionId: string,
  [command = "", ...args]: string[],
  options: ExecOptions,
): Promise<void> {
  // After `--`, even a single argument is a program name. Commander removes the `--`, so it is read from argv.
  const isProgram = args.length > 0 || process.argv.at(-2) === "--";
  const request = {
    args: isProgram ? args : null,
    cwd: options.cwd,
    env: parseEnvOptions(options.env ?? []),
    stdin: options.stdin ? await readStdin() : undefined,
    timeout_seconds: options.timeout,
    output_limit: MAX.outputBytes,
  };
  const sandbox = (await connectWithRetry()).sandbox(sessionId);
  const signal = createInterruptSignal();
  const remoteProcess = await sandbox.start(command, request);
  try {
    const status = await (options.json ? remoteProcess.wait({ signal }) : streamOutput(remoteProcess, signal));
    reportExitStatus(status, options);
  } finally {
    // Not `await using`, because a failed release must not replace the command's exit code.
    await remoteProcess
      .release()
      .catch((error) => printWarning(`${remoteProcess.id} may still be running: ${error.message}`));
  }
}
