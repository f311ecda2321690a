/** The Anthropic and OpenAI dialects. A request's path prefix selects the dialect, even if no route matches. */
import type { z } from "zod";
import { ApiError, HTTP_STATUS_BY_ERROR_CODE } from "../../core/errors.ts";
import { INFERENCE_UNSUPPORTED_MESSAGE } from "../../core/schemas/requests.ts";
import { errorResponseSchema, openAiErrorResponseSchema } from "../../core/schemas/responses/errors.ts";

const MAX_PATH_LENGTH_IN_MESSAGE = 200;

const ERROR_TYPE_BY_STATUS: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  409: "conflict_error",
  413: "request_too_large",
  429: "rate_limit_error",
};

const getAnthropicErrorType = (status: number) => ERROR_TYPE_BY_STATUS[status] ?? "api_error";

/** OpenAI reports every 4xx status except 409 and 429 with the type of a 400. */
function getOpenAiErrorType(status: number): string {
  if (status >= 500) return "server_error";
  return getAnthropicErrorType(status === 409 || status === 429 ? status : 400);
}

export interface Dialect<ErrorSchema extends z.ZodType = z.ZodType> {
  prefix: string;
  requestIdHeader: string;
  errorSchema: ErrorSchema;
  buildErrorBody(error: ApiError, requestId: string): z.output<ErrorSchema>;
  /** The vendor's routes that Berth does not implement. `pattern` matches the path after `prefix`. */
  unsupportedRoutes: { pattern: RegExp; reason: string }[];
}

export const ANTHROPIC_DIALECT: Dialect<typeof errorResponseSchema> = {
  prefix: "/v1/",
  requestIdHeader: "request-id",
  errorSchema: errorResponseSchema,
  buildErrorBody: ({ code, message, field }, requestId) => ({
    type: "error",
    error: {
      type: getAnthropicErrorType(HTTP_STATUS_BY_ERROR_CODE[code]),
      message,
      details: { error_code: code, field },
    },
    request_id: requestId,
  }),
  unsupportedRoutes: [
    { pattern: /^(messages|complete|models|sessions\/[^/]+\/threads)(\/|$)/, reason: INFERENCE_UNSUPPORTED_MESSAGE },
  ],
};

export const OPENAI_DIALECT: Dialect<typeof openAiErrorResponseSchema> = {
  prefix: "/openai/v1/",
  requestIdHeader: "x-request-id",
  errorSchema: openAiErrorResponseSchema,
  buildErrorBody: ({ code, message, field }) => ({
    error: {
      message,
      type: getOpenAiErrorType(HTTP_STATUS_BY_ERROR_CODE[code]),
      code: code === "unauthenticated" ? "invalid_api_key" : code,
      param: field ?? null,
    },
  }),
  unsupportedRoutes: [
    {
      pattern: /^(responses|chat|completions|embeddings|models|images|audio|moderations|conversations|skills)(\/|$)/,
      reason: INFERENCE_UNSUPPORTED_MESSAGE,
    },
    { pattern: /^agents\/sessions\/[^/]+\/./, reason: INFERENCE_UNSUPPORTED_MESSAGE },
    {
      pattern: /^agents($|\/(?!environments|sessions))/,
      reason: `${INFERENCE_UNSUPPORTED_MESSAGE}. A session's agent_id may be any label`,
    },
    {
      pattern: /^vaults(\/|$)/,
      reason:
        "OpenAI's vaults guarantee that the sandbox sees only a placeholder, and Berth's do not. Use env, or /v1/vaults",
    },
  ],
};

export const getDialect = (url: string): Dialect =>
  url.startsWith(OPENAI_DIALECT.prefix) ? OPENAI_DIALECT : ANTHROPIC_DIALECT;

/** Returns the error for a request that matches no route: 400 for an unsupported vendor route, and otherwise 404. */
export function createNoRouteError(method: string, url: string): ApiError {
  const path = url.split("?")[0]?.slice(0, MAX_PATH_LENGTH_IN_MESSAGE) ?? "";
  const { prefix, unsupportedRoutes } = getDialect(path);
  const unsupportedRoute =
    path.startsWith(prefix) && unsupportedRoutes.find(({ pattern }) => pattern.test(path.slice(prefix.length)));
  return unsupportedRoute
    ? new ApiError("invalid_request", `${method} ${path} is not supported: ${unsupportedRoute.reason}.`)
    : new ApiError("not_found", `There is no route ${method} ${path}.`);
}
