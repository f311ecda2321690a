/** Determines the failure code and message for a command that did not succeed. */

import { SessionFailureError } from "../errors.ts";
import type { StoredValue } from "../stored/format.ts";
import type { exitStatusFormat } from "../stored/sandbox.ts";

/** How a command exited. */
export type ExitStatus = StoredValue<typeof exitStatusFormat>;

export interface CommandFailureInfo {
  exit: ExitStatus;
  timeoutSeconds: number | null;
  /** The tail of the command's output. */
  output: string;
  isDiskFull: boolean;
  /** The command's source text. */
  script: string;
  /** The paths of the mounted scripts that have CRLF line endings. */
  crlfScripts: readonly string[];
}

/** Matches the errors that shells print for a script with CRLF line endings. */
const CRLF_ERROR_PATTERN =
  /(\r|\^M|\\r)['’]?: (command not found|not found|bad interpreter|No such file|invalid option)/;

/** Returns true if `output` contains an ENOSPC or EDQUOT error message. */
export const hasDiskFullMessage = (output: string) =>
  /no space left on device|ENOSPC|disk quota exceeded/i.test(output);

/** Returns a suffix for the error message if CRLF line endings may have caused the failure, or else an empty string. */
function formatCrlfHint({ crlfScripts, script, output }: CommandFailureInfo): string {
  const mentionedPath = crlfScripts.find((path) =>
    `${script}\n${output}`.includes(path.slice(path.lastIndexOf("/") + 1)),
  );
  if (mentionedPath) return `; ${mentionedPath} has CRLF line endings; convert them to LF`;
  return CRLF_ERROR_PATTERN.test(output) ? "; a script appears to have CRLF line endings; convert them to LF" : "";
}

/** Returns the error for a failed command: `timed_out`, `out_of_memory`, `disk_full` or else `command_failed`. */
export function diagnoseCommandFailure(failure: CommandFailureInfo): SessionFailureError {
  const { code, timedOut, oomKilled } = failure.exit;
  if (timedOut) return new SessionFailureError("timed_out", `timed out after ${failure.timeoutSeconds} s`, code);
  if (oomKilled) {
    return new SessionFailureError("out_of_memory", `ran out of memory (exit code ${code}); raise limits.memory`, code);
  }
  if (failure.isDiskFull || hasDiskFullMessage(failure.output)) {
    return new SessionFailureError("disk_full", `exited with code ${code} because the disk is full`, code);
  }
  return new SessionFailureError("command_failed", `exited with code ${code}${formatCrlfHint(failure)}`, code);
}

/**
 * Converts a `command_failed` error to `service_exited`. Any exit of a background service is a failure, even with code
 * 0.
 */
export function diagnoseServiceFailure(error: SessionFailureError): SessionFailureError {
  if (error.code !== "command_failed") return error;
  const hint = error.exitCode === 0 ? "; it must run in the foreground" : "";
  return new SessionFailureError("service_exited", `the service ${error.message}${hint}`, error.exitCode);
}
