/** The interface between Berth and the OpenTelemetry SDK, which is loaded only when tracing is enabled. */
import type { RequestContext } from "./request-context.ts";

/** IDs, codes and numbers only. An attribute never contains caller-supplied text or an error message. */
export type SpanAttributes = Record<string, string | number | undefined>;

export interface SpanStartOptions {
  name: string;
  /** The parent span's W3C `traceparent`. If it is missing or malformed, the span starts a new trace. */
  parentTraceparent: string | undefined;
  /** Selects the span kind `SERVER` instead of `INTERNAL`. */
  isServer?: boolean;
  startTime?: Date;
}

export interface SpanEndOptions {
  /** Supplies the span's request ID and session ID. */
  context: RequestContext;
  attributes: SpanAttributes;
  /** An error code or error class name. If set, the span's status is `ERROR`. */
  errorType?: string | undefined;
  endTime?: Date;
}

export interface Span {
  /** The span's W3C `traceparent`, for starting child spans. */
  traceparent: string | undefined;
  end(options: SpanEndOptions): void;
}

export interface Tracer {
  startSpan(options: SpanStartOptions): Span;
  /** Exports the buffered spans and stops the exporter. Never rejects. */
  shutdown(): Promise<void>;
}
