/** Turns a thrown error into a message on stderr and an exit code. */
import { getErrorMessage } from "../core/errors.ts";
import { EXIT_CODES } from "./exit-codes.ts";
import { printWarning } from "./output/print.ts";

const EXIT_CODE_BY_ERROR_CODE: Record<string, number> = {
  invalid_request: EXIT_CODES.usage,
  unreachable: EXIT_CODES.unreachable,
  unavailable: EXIT_CODES.unreachable,
  interrupted: EXIT_CODES.interrupted,
};

function getStringProperty(error: unknown, name: string): string | undefined {
  const value: unknown = Object(error)[name];
  return typeof value === "string" ? value : undefined;
}

/** Returns the `code` of an API, client or system error. */
export const getErrorCode = (error: unknown) => getStringProperty(error, "code");

/** Returns the path of the request field that caused an API or client error. */
export const getErrorField = (error: unknown) => getStringProperty(error, "field");

/** Prints `thrown` to stderr, as one line of JSON if `json` is set, and sets the exit code. */
export function reportCommandError(thrown: unknown, json = false): void {
  // `using` throws this wrapper, which has no code, if both its block and the disposal fail.
  const error: unknown = thrown instanceof SuppressedError ? thrown.error : thrown;
  const code = getErrorCode(error) ?? "failed";
  const message = getErrorMessage(error);
  if (json) process.stderr.write(`${JSON.stringify({ error: { code, message, field: getErrorField(error) } })}\n`);
  else printWarning(code === "unreachable" ? `${message}\nRun berth doctor to diagnose the problem.` : message);
  process.exitCode = EXIT_CODE_BY_ERROR_CODE[code] ?? EXIT_CODES.failed;
}
