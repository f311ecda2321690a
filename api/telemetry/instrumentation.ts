import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { bindLoggerToContext } from "../../platform/telemetry/logger.ts";
import { metrics } from "../../platform/telemetry/metrics.ts";
import { type RequestContext, runInRequestContext } from "../../platform/telemetry/request-context.ts";
import { tracer } from "../../platform/telemetry/tracing.ts";
import { CALLER_DECORATOR } from "../http/auth.ts";
import { isHealthRoute } from "../http/health.ts";
import { getPathParams } from "../http/path-params.ts";
import type { ApiServices } from "../http/route.ts";
import { AUDIT_WRITER_DECORATOR, isAuditedRoute, parseObjectId, withAuditEntry } from "./audit.ts";
import { AuditWriter } from "./audit-writer.ts";
import { registerStoreGauges } from "./gauges.ts";

const STATUS_SWITCHING_PROTOCOLS = 101;
/** The conventional status, from nginx, for a client that disconnected before the response. */
const STATUS_CLIENT_CLOSED_REQUEST = 499;

/** Merges the query parameters and the body's fields. A body that is a stream or an array contributes nothing. */
const getAuditInput = ({ query, body }: FastifyRequest) => ({
  ...(query as object),
  ...(typeof body === "object" && !Array.isArray(body) && body),
});

/** Returns the status to record for a closed response. A reply that was hijacked without headers is a WebSocket. */
function getFinalStatus(reply: FastifyReply): number {
  if (reply.raw.headersSent) return reply.statusCode;
  return reply.sent ? STATUS_SWITCHING_PROTOCOLS : STATUS_CLIENT_CLOSED_REQUEST;
}

/**
 * Gives every request a logger with its IDs, a span, a duration metric and, on audited routes, an audit entry. Call it
 * before any other hook or route is added. Returns a function that flushes the pending audit entries.
 */
export function instrumentServer(app: FastifyInstance, { store, log }: ApiServices): () => Promise<void> {
  const auditWriter = new AuditWriter(store, bindLoggerToContext({}, log));
  const contextByRequest = new WeakMap<FastifyRequest, RequestContext>();
  app.decorate(AUDIT_WRITER_DECORATOR, auditWriter);
  registerStoreGauges(store);

  app.addHook("onRequest", (request, reply, done) => {
    const { method, headers } = request;
    // Uses the route pattern rather than the URL, which is untrusted input.
    const route = request.routeOptions.url ?? "unknown";
    const objectId = parseObjectId(getPathParams(request).id);
    const parentTraceparent = headers.traceparent?.toString();
    const span = isHealthRoute(route)
      ? undefined
      : tracer?.startSpan({ name: `${method} ${route}`, parentTraceparent, isServer: true });
    const context: RequestContext = {
      requestId: request.id,
      sessionId: objectId?.startsWith("sesn_") ? objectId : undefined,
      traceparent: span?.traceparent,
      isRequest: true,
    };
    contextByRequest.set(request, context);
    request.log = reply.log = bindLoggerToContext(context, log);
    if (span || metrics) {
      const stopTimer = metrics?.requestDuration.startTimer({ method, route });
      // Unlike the `onResponse` hook, `close` is also emitted for a client disconnect and for a WebSocket.
      reply.raw.once("close", () => {
        const status = getFinalStatus(reply);
        stopTimer?.({ status });
        const attributes = { "http.request.method": method, "http.route": route, "http.response.status_code": status };
        span?.end({ context, attributes, errorType: status >= 500 ? String(status) : undefined });
      });
    }
    done();
  });

  app.addHook("onRoute", (route) => {
    const { handler, url } = route;
    route.handler = function (request, reply) {
      const { method } = request;
      const callHandler = () => handler.call(this, request, reply);
      const shouldAudit = isAuditedRoute(method, url) && request.getDecorator(CALLER_DECORATOR);
      return runInRequestContext(contextByRequest.get(request) ?? {}, () =>
        shouldAudit
          ? withAuditEntry(request, `${method} ${url}`, getAuditInput(request), async () => callHandler())
          : callHandler(),
      );
    };
  });
  return () => auditWriter.flush();
}
