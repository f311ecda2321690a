import { isUtf8 } from "node:buffer";
import type { EncodedOutput } from "../../../core/protocols/worker.ts";
import type { ExecResult, ProcessOutput } from "../../../core/schemas/responses/processes.ts";
import type { ExitStatus } from "../../../core/session/failure-diagnosis.ts";

/** Decodes a worker's output as UTF-8. A stream with invalid bytes is decoded lossily and also returned in base64. */
export function serializeProcessOutput({ stdout, stderr, truncated }: EncodedOutput): ProcessOutput {
  const stdoutBytes = Buffer.from(stdout, "base64");
  const stderrBytes = Buffer.from(stderr, "base64");
  return {
    stdout: stdoutBytes.toString(),
    stderr: stderrBytes.toString(),
    ...(!isUtf8(stdoutBytes) && { stdout_base64: stdout }),
    ...(!isUtf8(stderrBytes) && { stderr_base64: stderr }),
    truncated,
  };
}

export function serializeExecResult({ exit, ...output }: EncodedOutput & { exit: ExitStatus }): ExecResult {
  return {
    exit_code: exit.code,
    ...serializeProcessOutput(output),
    timed_out: exit.timedOut,
    oom_killed: exit.oomKilled,
  };
}
