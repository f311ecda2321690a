import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";

const TRACE_ID = "0af7651916cd43dd8448eb211c80319c";
const PARENT_SPAN_ID = "b7ad6b7169203331";

/** Records one span and prints its traceparent. The SDK registers itself globally, so each test needs a new process. */
const SCRIPT = `
  import { registerHooks } from "node:module";
  let isSdkLoaded = false;
  registerHooks({
    resolve(specifier, context, nextResolve) {
      isSdkLoaded ||= specifier.startsWith("@opentelemetry/");
      return nextResolve(specifier, context);
    },
  });
  const { startTracing, stopTracing, withSpan } = await import("./platform/telemetry/tracing.ts");
  const { getRequestContext } = await import("./platform/telemetry/request-context.ts");
  await startTracing(process.env, "berth-test", console);
  const context = { requestId: "req_123456", traceparent: process.env.PARENT };
  const traceparent = await withSpan("operation", context, {}, async () => getRequestContext().traceparent);
  await stopTracing();
  console.log(JSON.stringify({ traceparent, isSdkLoaded }));
`;

async function runScript(env) {
  const options = { env, cwd: join(__dirname, "../../..") };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", SCRIPT], options);
  return JSON.parse(stdout);
}

/** Runs the script against a mock OTLP collector, and returns its output and what the collector received. */
async function exportSpan(env) {
  const paths = [];
  const resourceSpans = [];
  await using collector = createServer(async (request, response) => {
    paths.push(request.url);
    resourceSpans.push(...(await json(request)).resourceSpans);
    response.end("{}");
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  const output = await runScript({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}`,
    ...env,
  });
  const spans = resourceSpans.flatMap(({ scopeSpans }) => scopeSpans).flatMap(({ spans }) => spans);
  return { ...output, paths, spans, resource: resourceSpans[0]?.resource };
}

const parseAttributes = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, value.stringValue]));

test.concurrent("does not load the SDK when no endpoint is set", async () => {
  expect(await runScript({})).toEqual({ isSdkLoaded: false });
});

test.concurrent("exports a span as a child of its traceparent", async () => {
  const { spans, paths, traceparent, isSdkLoaded } = await exportSpan({
    PARENT: `00-${TRACE_ID}-${PARENT_SPAN_ID}-01`,
  });
  expect(isSdkLoaded).toBe(true);
  expect(paths).toEqual(["/v1/traces"]);
  expect(spans).toMatchObject([{ name: "operation", traceId: TRACE_ID, parentSpanId: PARENT_SPAN_ID }]);
  expect(traceparent).toBe(`00-${TRACE_ID}-${spans[0].spanId}-01`);
});

test.concurrent("applies OTEL_TRACES_SAMPLER and OTEL_TRACES_SAMPLER_ARG", async () => {
  const { spans } = await exportSpan({ OTEL_TRACES_SAMPLER: "traceidratio", OTEL_TRACES_SAMPLER_ARG: "0" });
  expect(spans).toEqual([]);
});

describe("a span with a malformed traceparent, exported with custom OTEL_* variables", () => {
  let result: Awaited<ReturnType<typeof exportSpan>>;
  beforeAll(async () => {
    result = await exportSpan({
      PARENT: `00-${TRACE_ID}-invalid-01`,
      OTEL_SERVICE_NAME: "custom",
      OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT: "5",
    });
  });

  test("starts a new trace", () => {
    expect(result.spans[0].traceId).not.toBe(TRACE_ID);
    expect(result.spans[0].parentSpanId).toBeUndefined();
  });

  test("is truncated to the span limits", () => {
    expect(parseAttributes(result.spans[0])).toEqual({ "berth.request_id": "req_1" });
  });

  test("has OTEL_SERVICE_NAME and no process or host attributes in its resource", () => {
    const attributes = Object.entries(parseAttributes(result.resource));
    expect(attributes.filter(([key]) => !key.startsWith("telemetry.sdk."))).toEqual([["service.name", "custom"]]);
  });
});
