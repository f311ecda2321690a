/** Calls the Docker API with a timeout, and classifies its errors. */
import { addAbortListener } from "node:events";
import Docker from "dockerode";
import { DisconnectedError, getErrorMessage } from "../../../core/errors.ts";

export const DOCKER_CALL_TIMEOUT_MS = 60_000;

/** The engine responded with an HTTP error status. */
export class DockerApiError extends Error {
  override readonly name = "DockerApiError";
  readonly statusCode: number;

  constructor(statusCode: number, message: string) {
    super(message);
    this.statusCode = statusCode;
  }
}

/** Creates a client that is configured by `DOCKER_HOST` and the related environment variables. */
export const createDockerClient = () => new Docker();

/**
 * Makes one Docker API call, which is aborted by `signal` or, if there is none, after `DOCKER_CALL_TIMEOUT_MS`.
 * Throws `DockerApiError` or `DisconnectedError` in place of dockerode's errors, which contain the whole request.
 */
export async function callDocker<Result>(
  call: (abortSignal: AbortSignal) => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  // `AbortSignal.timeout` cannot be cancelled, so it would later abort a stream that the call returned.
  const timeoutController = new AbortController();
  using _timer = signal ? undefined : setTimeout(() => timeoutController.abort(), DOCKER_CALL_TIMEOUT_MS);
  const abortSignal = signal ?? timeoutController.signal;
  // dockerode never settles a call whose response is truncated, even when the call is aborted.
  const { promise, resolve, reject } = Promise.withResolvers<Result>();
  using _listener = addAbortListener(abortSignal, () => reject(abortSignal.reason));
  Promise.try(call, abortSignal).then(resolve, reject);
  return await promise.catch(throwClassifiedError);
}

function throwClassifiedError(error: { statusCode?: number; json?: { message?: string } | null }): never {
  const { statusCode, json } = error;
  if (statusCode) throw new DockerApiError(statusCode, (json?.message ?? getErrorMessage(error)).trim());
  throw new DisconnectedError(`the Docker engine is unavailable: ${getErrorMessage(error)}`);
}

/** Returns a `catch` handler that maps a `DockerApiError` with one of `statusCodes` to undefined. */
export const ignoreStatusCodes =
  (...statusCodes: number[]) =>
  (error: unknown): undefined => {
    if (error instanceof DockerApiError && statusCodes.includes(error.statusCode)) return undefined;
    throw error;
  };

/** Returns true if `error` is a `DockerApiError` whose message matches `pattern`. */
export function matchesDockerError(error: unknown, pattern: RegExp): boolean {
  return error instanceof DockerApiError && pattern.test(error.message);
}
