import { AsyncLocalStorage } from "node:async_hooks";

/** Identifies the request and session that the current asynchronous call serves. Log lines and spans use these IDs. */
export interface RequestContext {
  requestId?: string | undefined;
  /** A request that creates a session sets this once the session exists. */
  sessionId?: string | undefined;
  /** The enclosing span, in W3C Trace Context format. */
  traceparent?: string | undefined;
  /** Set while the API handles the request, and unset in the background work that the request triggers. */
  isRequest?: true;
}

/** The header that carries the request ID from the API to a worker. */
export const REQUEST_ID_HEADER = "x-berth-request-id";

const contextStorage = new AsyncLocalStorage<RequestContext>();

/** Returns the current context, or an empty one outside `runInRequestContext`. */
export const getRequestContext = (): RequestContext => contextStorage.getStore() ?? {};

/** Runs `operation`, and every asynchronous call that it starts, in `context`. */
export const runInRequestContext = <Result>(context: RequestContext, operation: () => Result): Result =>
  contextStorage.run(context, operation);

/** Returns the trace ID field of a `traceparent` that the tracer produced. Does not validate it or load the SDK. */
export const getTraceId = (traceparent: string | undefined) => traceparent?.split("-")[1];

/** Returns the HTTP headers that propagate the current context to a worker. */
export function buildContextHeaders(): Record<string, string> {
  const { requestId, traceparent } = getRequestContext();
  return { ...(requestId && { [REQUEST_ID_HEADER]: requestId }), ...(traceparent && { traceparent }) };
}
