/** Converts thrown errors to error responses. */
import { finished } from "node:stream/promises";
import type { FastifyReply, FastifyRequest } from "fastify";
import { ApiError, HTTP_STATUS_BY_ERROR_CODE, StoreUnavailableError, SupersededError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import { isStoreUnavailableError } from "../../store/database/open.ts";
import { getDialect } from "./dialects.ts";

/** How long an error response waits for the rest of the request body. */
const BODY_DRAIN_TIMEOUT_MS = 2000;

/** Returns the `ApiError` for an expected error, or undefined for an internal error. */
export function classifyRequestError(error: unknown, { method }: FastifyRequest): ApiError | undefined {
  if (error instanceof ApiError) return error;
  if (error instanceof SupersededError) return new ApiError("session_ended", "The session has ended.");
  if (error instanceof StoreUnavailableError && method === "POST")
    return new ApiError(
      "outcome_unknown",
      "Berth lost the connection to its store. The request may have taken effect.",
    );
  if (isStoreUnavailableError(error))
    return new ApiError("unavailable", "Berth's store is busy, full or unreachable. Try again.");
  // Fastify's own errors are safe to forward, because their messages never quote the body.
  const { statusCode = 500, code, message = "" } = error as { statusCode?: number; code?: string; message?: string };
  if (code === "FST_ERR_CTP_BODY_TOO_LARGE") {
    return new ApiError(
      "too_large",
      `body: must be at most ${MAX.bodyBytes} bytes; upload large files to /v1/files`,
      "body",
    );
  }
  return statusCode < 500 ? new ApiError("invalid_request", message) : undefined;
}

/** Returns the `ApiError` to send for any error. Internal and store errors are logged here, and nowhere else. */
export function reportRequestError(error: unknown, request: FastifyRequest): ApiError {
  const apiError =
    classifyRequestError(error, request) ??
    new ApiError("internal_error", `Internal error. Search Berth's log for request ${request.id}.`);
  if (apiError.code === "internal_error" || isStoreUnavailableError(error))
    request.log.error({ err: error }, "a request failed");
  return apiError;
}

/** Fastify's error handler. Sends `error` in the format of the request's dialect. */
export async function sendError(error: unknown, request: FastifyRequest, reply: FastifyReply): Promise<void> {
  const apiError = reportRequestError(error, request);
  // If the connection closes while the client is still sending, the client gets EPIPE instead of the response.
  const shouldDrainBody = !request.raw.complete && apiError.code !== "unauthenticated" && !request.headers.upgrade;
  if (shouldDrainBody)
    await sleepUnlessAborted(BODY_DRAIN_TIMEOUT_MS, undefined, finished(request.raw.unpipe().resume()));
  const { buildErrorBody, requestIdHeader } = getDialect(request.url);
  // By default the SDKs retry a POST on 409 and 5xx without an idempotency key, which is safe only if it had no effect.
  reply.header("x-should-retry", String(apiError.code === "unavailable" || apiError.code === "rate_limited"));
  if (apiError.code === "rate_limited") reply.header("retry-after", 1);
  reply.header(requestIdHeader, request.id);
  reply
    .code(HTTP_STATUS_BY_ERROR_CODE[apiError.code])
    .type("application/json")
    .send(buildErrorBody(apiError, request.id));
}

/**
 * Returns a rejection handler that rethrows its error, with `internalField` replaced by `requestField`. Use it where
 * shared code has a different name for a field than the route's request does.
 */
export const createFieldRenamer = (internalField: string, requestField: string) => (error: unknown) => {
  if (!(error instanceof ApiError) || error.field !== internalField) throw error;
  throw new ApiError(error.code, error.message.replace(internalField, requestField), requestField);
};
