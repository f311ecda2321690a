/** The route definition, from which request validation, the server's routes and the OpenAPI document all derive. */
import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import type { Caller } from "../../core/auth/access-control.ts";
import type { ToolName } from "../../core/schemas/processes.ts";
import { validateInput } from "../../core/validation/validate.ts";
import type { Settings } from "../../platform/config/settings.ts";
import type { Logger } from "../../platform/telemetry/logger.ts";
import type { SessionWorkflowClient } from "../../platform/temporal/session-workflow-client.ts";
import type { Store } from "../../store/store.ts";

/** The dependencies that all requests share. */
export interface ApiServices {
  settings: Settings;
  /** The value of `BERTH_API_KEY`. */
  rootKey: string;
  store: Store;
  workflows: SessionWorkflowClient;
  log: Logger;
}

/**
 * Who may call a route. `key` is any valid API key. A tool name also allows session tokens that were granted that tool,
 * and `any_tool` allows every session token. Each handler checks the ownership of the objects that it uses.
 */
export type RouteAccess = "key" | "admin" | "operator" | ToolName | "any_tool";

/** The format of a response that the handler writes to `reply` itself. `none` means that no status is a success. */
export type RawResponseFormat = "text" | "bytes" | "events" | "websocket" | "json-rpc" | "none";

export interface RouteContext extends ApiServices {
  caller: Caller;
  /** The path parameter `:id`, or an empty string if the path has none. */
  id: string;
  /** The path parameter `:childId`, or an empty string if the path has none. */
  childId: string;
  request: FastifyRequest;
  reply: FastifyReply;
  /** Aborts when the client disconnects or the server shuts down. */
  signal: AbortSignal;
}

interface RouteOptions {
  method: "GET" | "POST" | "PUT" | "DELETE";
  /** Relative to the dialect's prefix. */
  path: string;
  /** Defaults to `key`. */
  access?: RouteAccess;
  /** One line for the OpenAPI document. */
  summary: string;
  query?: z.ZodRawShape;
  body?: z.ZodType;
  /** Documents a body that the handler parses itself: a union of JSON bodies, a multipart upload, or raw bytes. */
  documentedBody?: { json: z.ZodType } | { upload: z.ZodRawShape } | "bytes";
  /**
   * The schema of the JSON response. It is used for type checking and for the OpenAPI document. The server serializes
   * the handler's result without parsing it, so a schema can neither drop a field nor fail a request that has already
   * taken effect.
   */
  response?: z.ZodType;
  /** Set if the handler sends the response itself, either always or as an alternative to `response`. */
  rawResponse?: RawResponseFormat;
  /** Set if the handler supports the `Idempotency-Key` header. */
  idempotent?: true;
}

// biome-ignore lint/suspicious/noConfusingVoidType: `Promise<void>` is not assignable to `Promise<undefined>`.
type RawHandlerResult<Format> = Format extends RawResponseFormat ? void : never;

interface RouteDefinition<
  Query extends z.ZodRawShape,
  Body extends z.ZodType,
  Response extends z.ZodType,
  Format,
  Result,
> extends Omit<RouteOptions, "rawResponse"> {
  query?: Query;
  body?: Body;
  response?: Response;
  rawResponse?: Format;
  /** Must return a value of the `response` schema. It may return nothing only if the route has a `rawResponse`. */
  handler(context: RouteContext & { query: z.output<z.ZodObject<Query>>; body: z.output<Body> }): Promise<Result>;
}

export interface Route extends RouteOptions {
  access: RouteAccess;
  /** Validates the query and the body, and then calls the route's handler. */
  handleRequest(context: RouteContext): Promise<unknown>;
}

/** Returns a route whose handler receives the validated query and body, and is type-checked against `response`. */
export function defineRoute<
  Query extends z.ZodRawShape,
  Body extends z.ZodType,
  Response extends z.ZodType = z.ZodNever,
  Format extends RawResponseFormat = never,
  // `const` keeps the literal types in a returned object, such as `type: "file_deleted"`.
  const Result extends z.output<Response> | RawHandlerResult<Format> = never,
>(definition: RouteDefinition<Query, Body, Response, Format, Result>): Route {
  // Older Anthropic SDKs add `beta=true` to every request.
  const querySchema = z.strictObject({ ...definition.query, beta: z.unknown().optional() });
  const bodySchema = definition.body ?? z.strictObject({});
  return {
    ...definition,
    access: definition.access ?? "key",
    handleRequest(context) {
      const query = validateInput(querySchema, context.request.query) as z.output<z.ZodObject<Query>>;
      const body = validateInput(bodySchema, context.request.body ?? {}) as z.output<Body>;
      return definition.handler({ ...context, query, body });
    },
  };
}
