import {
  DiagLogLevel,
  defaultTextMapGetter,
  defaultTextMapSetter,
  diag,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { defaultResource, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { NodeSDK } from "@opentelemetry/sdk-node";
import type { Logger } from "./logger.ts";
import type { Tracer } from "./tracer.ts";

const propagator = new W3CTraceContextPropagator();

const parseTraceparent = (traceparent: string | undefined) =>
  propagator.extract(ROOT_CONTEXT, { traceparent }, defaultTextMapGetter);

function formatTraceparent(span: Span): string | undefined {
  const carrier: { traceparent?: string } = {};
  propagator.inject(trace.setSpan(ROOT_CONTEXT, span), carrier, defaultTextMapSetter);
  return carrier.traceparent;
}

/** Sends the SDK's own warnings and errors to `log`. */
function forwardSdkDiagnostics(log: Logger): void {
  const warn = (cause: string) => log.warn({ cause }, "OpenTelemetry SDK error");
  diag.setLogger(
    { error: warn, warn, info() {}, debug() {}, verbose() {} },
    { logLevel: DiagLogLevel.WARN, suppressOverrideMessage: true },
  );
}

/**
 * Starts the OpenTelemetry SDK and returns a tracer that exports spans as OTLP/JSON over HTTP. Call it once per process.
 * The SDK reads its own `OTEL_*` variables: endpoint, headers, sampler, batching and span limits.
 * `OTEL_SERVICE_NAME` overrides `serviceName`.
 */
export function createOtlpTracer(serviceName: string, log: Logger): Tracer {
  forwardSdkDiagnostics(log);
  const sdk = new NodeSDK({
    resource: defaultResource().merge(resourceFromAttributes({ "service.name": serviceName })),
    // The default detectors would also export the process's command line, user name and host name.
    resourceDetectors: [envDetector],
    traceExporter: new OTLPTraceExporter(),
    // Without these, the SDK would also create OTLP exporters for metrics and logs.
    metricReaders: [],
    logRecordProcessors: [],
  });
  sdk.start();
  const tracer = trace.getTracer("berth");
  return {
    startSpan({ name, parentTraceparent, isServer, startTime }) {
      const kind = isServer ? SpanKind.SERVER : SpanKind.INTERNAL;
      const span = tracer.startSpan(name, { kind, startTime }, parseTraceparent(parentTraceparent));
      return {
        traceparent: formatTraceparent(span),
        end({ context, attributes, errorType, endTime }) {
          const ids = { "berth.request_id": context.requestId, "berth.session_id": context.sessionId };
          span.setAttributes({ ...ids, ...attributes, "error.type": errorType });
          if (errorType) span.setStatus({ code: SpanStatusCode.ERROR });
          span.end(endTime);
        },
      };
    },
    shutdown: () => sdk.shutdown().catch((err) => log.warn({ err }, "failed to export buffered spans at shutdown")),
  };
}
