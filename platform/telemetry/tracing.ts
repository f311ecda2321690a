import { ApiError } from "../../core/errors.ts";
import type { Settings } from "../config/settings.ts";
import type { Logger } from "./logger.ts";
import { type RequestContext, runInRequestContext } from "./request-context.ts";
import type { SpanAttributes, Tracer } from "./tracer.ts";

/** The process's tracer. Undefined while tracing is disabled. */
export let tracer: Tracer | undefined;

/** Enables tracing if `OTEL_EXPORTER_OTLP_ENDPOINT` is set. Otherwise the OpenTelemetry SDK is never loaded. */
export async function startTracing(settings: Settings, serviceName: string, log: Logger): Promise<void> {
  if (!settings.OTEL_EXPORTER_OTLP_ENDPOINT) return;
  const { createOtlpTracer } = await import("./otlp-tracer.ts");
  tracer = createOtlpTracer(serviceName, log);
}

/** Exports the buffered spans and stops the exporter. */
export const stopTracing = async () => tracer?.shutdown();

function getErrorType(error: unknown): string {
  if (error instanceof ApiError) return error.code;
  return error instanceof Error ? error.name : "Error";
}

/** Runs `operation` in `context`, inside a new child span if tracing is enabled. */
export async function withSpan<Result>(
  name: string,
  context: RequestContext,
  attributes: SpanAttributes,
  operation: () => Promise<Result>,
): Promise<Result> {
  const span = tracer?.startSpan({ name, parentTraceparent: context.traceparent });
  const traceparent = span?.traceparent ?? context.traceparent;
  try {
    const result = await runInRequestContext({ ...context, traceparent }, operation);
    span?.end({ context, attributes });
    return result;
  } catch (error) {
    span?.end({ context, attributes, errorType: getErrorType(error) });
    throw error;
  }
}
