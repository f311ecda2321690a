import { once, setMaxListeners } from "node:events";
import type { AddressInfo } from "node:net";
import Fastify, { type FastifyBaseLogger, type FastifyInstance, LogController } from "fastify";
import { getRateLimitKey } from "../core/auth/access-control.ts";
import { MAX, MiB } from "../core/limits.ts";
import { PeriodicTasks } from "../platform/async/periodic-tasks.ts";
import { waitUntilSettled } from "../platform/async/shutdown.ts";
import { formatHttpOrigin, type Settings } from "../platform/config/settings.ts";
import { generateId } from "../platform/ids.ts";
import type { Logger } from "../platform/telemetry/logger.ts";
import { SessionWorkflowClient } from "../platform/temporal/session-workflow-client.ts";
import { openStore, type Store } from "../store/store.ts";
import { isApiReferenceRoute, registerApiReference } from "./http/api-reference.ts";
import { authenticateRequest, CALLER_DECORATOR } from "./http/auth.ts";
import { ANTHROPIC_DIALECT, createNoRouteError, getDialect, OPENAI_DIALECT } from "./http/dialects.ts";
import { sendError } from "./http/errors.ts";
import { assertStoreAvailable, isHealthRoute, registerHealthRoutes } from "./http/health.ts";
import { parseQueryString } from "./http/query-string.ts";
import { RateLimiter } from "./http/rate-limiter.ts";
import type { ApiServices } from "./http/route.ts";
import { type MountedRoute, registerRoutes } from "./http/route-registration.ts";
import { routeWebSocketUpgrades, WebSocketAwareRequest } from "./http/websocket-upgrades.ts";
import { OPENAI_ROUTES } from "./openai/routes/index.ts";
import { NATIVE_ROUTES } from "./routes/index.ts";
import { schedulePoolSync } from "./services/pools.ts";
import { instrumentServer } from "./telemetry/instrumentation.ts";

const MOUNTED_ROUTES: MountedRoute[] = [
  ...NATIVE_ROUTES.map((route) => ({ dialect: ANTHROPIC_DIALECT, route })),
  ...OPENAI_ROUTES.map((route) => ({ dialect: OPENAI_DIALECT, route })),
];

/** During shutdown, how often connections that have become idle are closed. */
const CLOSE_IDLE_CONNECTIONS_INTERVAL_MS = 20;

/** Adds the hooks that set the common headers, authenticate and rate-limit each request, and write the access log. */
function addRequestHooks(app: FastifyInstance, services: ApiServices): void {
  const rateLimiter = new RateLimiter(services.settings.BERTH_RATE_LIMIT);
  app.decorateRequest(CALLER_DECORATOR, null);
  // `onRequest` runs before the body is read, so an unauthenticated request is cheap to reject.
  app.addHook("onRequest", async (request, reply) => {
    reply.header(getDialect(request.url).requestIdHeader, request.id).header("x-content-type-options", "nosniff");
    const routePath = request.routeOptions.url ?? "";
    if (isHealthRoute(routePath) || isApiReferenceRoute(routePath)) return;
    const caller = await authenticateRequest(services, request.headers);
    rateLimiter.consumeToken(getRateLimitKey(caller));
    request.setDecorator(CALLER_DECORATOR, caller);
  });
  app.addHook("onResponse", async ({ log, method, routeOptions, params }, { statusCode, elapsedTime }) => {
    // Logs the route pattern rather than the URL, whose query string is untrusted input.
    log.info(
      { method, route: routeOptions.url, params, status: statusCode, ms: Math.round(elapsedTime) },
      "request completed",
    );
  });
}

/**
 * Starts the HTTP API. Pass `sharedStore` if a worker runs in the same process: two SQLite connections in one process
 * would block each other.
 */
export async function startApi(settings: Settings, log: Logger, sharedStore?: Store) {
  if (!settings.BERTH_API_KEY)
    throw new Error("BERTH_API_KEY is not set. Set it, or use berth dev, which generates a key.");
  const store = sharedStore ?? (await openStore(settings));
  const services: ApiServices = {
    settings,
    rootKey: settings.BERTH_API_KEY,
    store,
    workflows: new SessionWorkflowClient(settings, store.installationId),
    log,
  };

  const app = Fastify({
    loggerInstance: log as FastifyBaseLogger,
    http: { IncomingMessage: WebSocketAwareRequest, highWaterMark: MiB },
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX.bodyBytes,
    genReqId: () => generateId("req"),
    routerOptions: { querystringParser: parseQueryString, maxParamLength: 1024 },
    frameworkErrors: sendError,
  });
  const flushAuditLog = instrumentServer(app, services);
  app.removeAllContentTypeParsers();
  app.setErrorHandler(sendError);
  app.setNotFoundHandler((request) => {
    throw createNoRouteError(request.method, request.url);
  });
  addRequestHooks(app, services);

  const shutdownController = new AbortController();
  // Every running request adds a listener.
  setMaxListeners(0, shutdownController.signal);
  registerHealthRoutes(app, store);
  await registerApiReference(app);
  await registerRoutes(app, services, MOUNTED_ROUTES, shutdownController.signal);
  routeWebSocketUpgrades(app);

  const periodicTasks = new PeriodicTasks(log);
  schedulePoolSync(services, periodicTasks);
  await app.listen({ host: settings.BERTH_HOST, port: settings.BERTH_PORT });
  return {
    url: formatHttpOrigin(settings.BERTH_HOST, (app.server.address() as AddressInfo).port),
    ended: once(app.server, "close"),
    probe: () => assertStoreAvailable(store),
    /** Aborts long polls and streams, waits for running requests until `deadline` aborts, and flushes the audit log. */
    async stop(deadline: AbortSignal): Promise<void> {
      shutdownController.abort();
      const closeIdleTimer = setInterval(() => app.server.closeIdleConnections(), CLOSE_IDLE_CONNECTIONS_INTERVAL_MS);
      await waitUntilSettled(app.close(), deadline);
      clearInterval(closeIdleTimer);
      await Promise.all([flushAuditLog(), periodicTasks.stop()]);
    },
  };
}
