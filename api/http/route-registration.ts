/** Adds route definitions to the Fastify server. */
import multipart from "@fastify/multipart";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import type { Caller } from "../../core/auth/access-control.ts";
import { ApiError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import type { Logger } from "../../platform/telemetry/logger.ts";
import { authenticateRequest, authorizeCaller, CALLER_DECORATOR } from "./auth.ts";
import type { Dialect } from "./dialects.ts";
import { parseJsonBody } from "./json-body.ts";
import { getPathParams } from "./path-params.ts";
import type { ApiServices, Route } from "./route.ts";

/** How often a running request is authenticated again. */
const REAUTHENTICATION_INTERVAL_MS = 2000;

/** A route, and the dialect under whose prefix it is served. */
export interface MountedRoute {
  dialect: Dialect;
  route: Route;
}

declare module "fastify" {
  interface FastifyContextConfig {
    /** The source of the route's OpenAPI operation. A route without it is omitted from the document. */
    mountedRoute?: MountedRoute;
  }
}

/**
 * Authorizes the caller and runs the route. The connection of a long-running request is closed once its key is revoked
 * or its token expires.
 */
function dispatchRequest(
  services: ApiServices,
  route: Route,
  request: FastifyRequest,
  reply: FastifyReply,
  shutdownSignal: AbortSignal,
) {
  const caller = request.getDecorator<Caller>(CALLER_DECORATOR);
  authorizeCaller(caller, route.access);
  const abortController = new AbortController();
  const { signal } = abortController;
  const reauthenticationTimer = setInterval(() => {
    authenticateRequest(services, request.headers).catch(
      (error) => error instanceof ApiError && request.socket.destroy(),
    );
  }, REAUTHENTICATION_INTERVAL_MS);
  shutdownSignal.addEventListener("abort", () => abortController.abort(), { signal });
  const handleClose = () => {
    clearInterval(reauthenticationTimer);
    abortController.abort();
  };
  // The client may have disconnected during authentication, in which case `close` has already been emitted.
  if (request.socket.destroyed) handleClose();
  else reply.raw.once("close", handleClose);
  const { id = "", childId = "" } = getPathParams(request);
  return route.handleRequest({ ...services, log: request.log as Logger, caller, id, childId, request, reply, signal });
}

/**
 * Registers `mountedRoutes` with their body parsers. `shutdownSignal` aborts the `signal` of every running request.
 *
 * Fastify is not given the schemas, so it neither validates requests (`defineRoute` does, with Berth's error messages)
 * nor filters responses.
 */
export async function registerRoutes(
  app: FastifyInstance,
  services: ApiServices,
  mountedRoutes: MountedRoute[],
  shutdownSignal: AbortSignal,
): Promise<void> {
  const addRoute = (scope: FastifyInstance, { dialect, route }: MountedRoute) =>
    scope.route({
      method: route.method,
      url: dialect.prefix + route.path,
      config: { mountedRoute: { dialect, route } },
      handler: (request, reply) => dispatchRequest(services, route, request, reply, shutdownSignal),
    });
  // A body is parsed as JSON, whatever its content type, unless it is a multipart upload.
  await app.register(async (scope) => {
    await scope.register(multipart, { limits: { fileSize: MAX.uploadBytes, files: 1, fields: 10 } });
    scope.addContentTypeParser("*", { parseAs: "string" }, async (_: unknown, body: string) => parseJsonBody(body));
    for (const mountedRoute of mountedRoutes) if (mountedRoute.route.method !== "PUT") addRoute(scope, mountedRoute);
  });
  // A PUT body is left unparsed for the handler to stream, whatever its content type.
  await app.register(async (scope) => {
    scope.addContentTypeParser("*", (_request, _body, done) => done(null));
    for (const mountedRoute of mountedRoutes) if (mountedRoute.route.method === "PUT") addRoute(scope, mountedRoute);
  });
}
