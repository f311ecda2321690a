import { type Logger, pino } from "pino";
import { getErrorMessage } from "../../core/errors.ts";
import { getRequestContext, getTraceId, type RequestContext } from "./request-context.ts";

export type { Logger };

const STDERR_FD = 2;

/** Selects the error fields that are safe to log. Libraries attach requests and their bodies to errors. */
function serializeError(error: unknown) {
  if (!(error instanceof Error)) return { message: getErrorMessage(error) };
  return {
    message: error.message,
    type: error.name,
    stack: error.stack,
    cause: error.cause ? getErrorMessage(error.cause) : undefined,
  };
}

const contextByLogger = new WeakMap<object, RequestContext>();

function getCorrelationIds(_fields: object, _level: number, log: object) {
  const { requestId, sessionId, traceparent } = contextByLogger.get(log) ?? getRequestContext();
  return { requestId, sessionId, traceId: getTraceId(traceparent) };
}

/** Creates a logger that writes JSON lines to stderr. Each line has the IDs of the current request context. */
export function createLogger(level: string): Logger {
  const serializers = { err: serializeError, error: serializeError };
  return pino({ level, mixin: getCorrelationIds, serializers }, pino.destination(STDERR_FD));
}

/** Returns a child of `log` that always uses the IDs of `context`, whichever context is current. */
export function bindLoggerToContext(context: RequestContext, log: Logger): Logger {
  const childLogger = log.child({});
  contextByLogger.set(childLogger, context);
  return childLogger;
}
