/**
 * Health probes, metrics, logs, traces and graceful shutdown. The blocks share one installation and run in order:
 * counters accumulate, and spans are exported only at shutdown.
 */
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { parse as parseYaml } from "yaml";
import type { ExecResult } from "../../../core/schemas/responses/processes.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import type { Daemon } from "../../support/daemon.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { findFreePort } from "../../support/ports.ts";
import { waitUntil } from "../../support/wait.ts";
import { buildBusyboxRequest, CommandGate } from "../crash/helpers.ts";
import { RecordingServer } from "./recording-server.ts";

const SECRET = "fake-secret-value";
const TRACE_ID = randomBytes(16).toString("hex");
const CALLER_SPAN_ID = "00f067aa0ba902b7";
const SPAN_STATUS_ERROR = 2;
const DAEMON_NAMES = ["api", "worker"] as const;

interface Span {
  name: string;
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  attributes: { key: string; value: { stringValue?: string } }[];
  status: { code?: number };
}

let berth: Installation;
let traceCollector: RecordingServer;
let readySession: Session;
/** It fails twice: after its creation, and after a retry. */
let failedSession: Session;
const requestIds = { createReady: "", createFailed: "", resolve: "", exec: "" };

const fetchMonitoringPath = ({ env }: Daemon, path: string) =>
  fetch(`http://127.0.0.1:${env.BERTH_METRICS_PORT}/${path}`);
const fetchStatus = async (daemon: Daemon, path: string) => (await fetchMonitoringPath(daemon, path)).status;
const scrapeMetrics = async (daemon: Daemon) => (await fetchMonitoringPath(daemon, "metrics")).text();

/** Sums the series of the metric `berth_${name}` whose lines contain all of `labels`. */
function sumMetric(metricsText: string, name: string, ...labels: string[]): number {
  return metricsText
    .split("\n")
    .filter((line) => line.split(/[{ ]/)[0] === `berth_${name}` && labels.every((label) => line.includes(label)))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

const parseLogRecords = ({ output }: Daemon) =>
  output.split("\n").flatMap((line) => (line.startsWith("{") && line.endsWith("}") ? JSON.parse(line) : []));

/** Sends a POST request, stores its ID in `requestIds[name]`, and returns the response body. */
async function sendTrackedRequest(name: keyof typeof requestIds, path: string, body: object, headers = {}) {
  const response = await berth.request("POST", path, body, headers);
  expect(response.status).toBe(200);
  requestIds[name] = response.headers.get("request-id") ?? "";
  return response.body;
}

beforeAll(async () => {
  traceCollector = await RecordingServer.start();
  berth = await Installation.create({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${traceCollector.port}`,
    // Longer than the test, so spans are exported only if shutdown flushes them.
    OTEL_BSP_SCHEDULE_DELAY: "600000",
    BERTH_METRICS_PORT: String(await findFreePort()),
    BERTH_SHUTDOWN_SECONDS: "600",
  });
  const worker = berth.addWorker({ BERTH_METRICS_PORT: String(await findFreePort()) });
  await Promise.all([berth.api.start(), worker.start()]);
  const traceparent = `00-${TRACE_ID}-${CALLER_SPAN_ID}-01`;
  const readyRequest = { ...buildBusyboxRequest(berth, [`echo ${SECRET}`], { env: { A: SECRET } }), title: SECRET };
  const failingRequest = buildBusyboxRequest(berth, [`echo ${SECRET}; exit 3`]);
  [readySession, failedSession] = await Promise.all([
    sendTrackedRequest("createReady", "sessions?wait=100", readyRequest, { traceparent }),
    sendTrackedRequest("createFailed", "sessions?wait=100", failingRequest, { traceparent: SECRET }),
  ]);
  const retryRequest = { action: "retry", step_id: "setup-0", attempt: 1 };
  await sendTrackedRequest("resolve", `sessions/${failedSession.id}/resolve?wait=100`, retryRequest);
  await sendTrackedRequest("exec", `sessions/${readySession.id}/exec`, { command: `echo ${SECRET}` });
  await berth.request("GET", `${SECRET}?${SECRET}`);
});
afterAll(async () => {
  await berth.destroy();
  traceCollector.stop();
});

describe.each(DAEMON_NAMES)("the monitoring port of berth %s", (daemonName) => {
  test.each(["healthz", "readyz"])("serves /%s without an API key", async (path) => {
    expect(await fetchStatus(berth[daemonName], path)).toBe(200);
  });

  test("returns 404 for an unknown path", async () => {
    expect(await fetchStatus(berth[daemonName], "unknown")).toBe(404);
  });
});

describe("metrics", () => {
  let apiMetrics: string;
  let workerMetrics: string;
  beforeAll(async () => {
    [apiMetrics, workerMetrics] = await Promise.all([scrapeMetrics(berth.api), scrapeMetrics(berth.worker)]);
  });

  const listExportedNames = () => [...apiMetrics.matchAll(/^# TYPE (berth_\w+)/gm)].map(([, name]) => name);

  test("record a session's time to ready", () => {
    const expectedSeconds = (Date.parse(readySession.ready_at ?? "") - Date.parse(readySession.created_at)) / 1000;
    expect(sumMetric(workerMetrics, "time_to_ready_seconds_count")).toBe(1);
    expect(sumMetric(workerMetrics, "time_to_ready_seconds_sum")).toBeCloseTo(expectedSeconds);
  });

  test("count session failures by error code", () => {
    expect(sumMetric(workerMetrics, "session_halts_total", 'code="command_failed"')).toBe(2);
  });

  test("count phase transitions", () => {
    expect(sumMetric(workerMetrics, "session_transitions_total", 'phase="failed"')).toBe(2);
  });

  test("count steps by kind and state", () => {
    expect(sumMetric(workerMetrics, "step_duration_seconds_count", 'kind="command"', 'state="failed"')).toBe(2);
  });

  test("report the number of sessions in each phase", () => {
    const counts = ["ready", "failed", "queued"].map((phase) => sumMetric(apiMetrics, "sessions", `"${phase}"`));
    expect(counts).toEqual([1, 1, 0]);
  });

  test.each([
    ["host_online", 1],
    ["host_sandboxes", 2],
    ["store_up", 1],
  ])("report the gauge %s", (name, expectedValue) => {
    expect(sumMetric(apiMetrics, name)).toBe(expectedValue);
  });

  test.each([
    ["/v1/sessions/:id/exec", 200],
    ["unknown", 404],
  ])("count HTTP requests with the route %s and the status %i", (route, status) => {
    const labels = [`route="${route}"`, `status="${status}"`];
    expect(sumMetric(apiMetrics, "http_request_duration_seconds_count", ...labels)).toBe(1);
  });

  test("have no session ID or caller-supplied text in a label", () => {
    expect(apiMetrics + workerMetrics).not.toMatch(new RegExp(`sesn_|${SECRET}`));
  });

  test("include every metric that deploy/alerts.yaml references", () => {
    const { groups } = parseYaml(readFileSync("deploy/alerts.yaml", "utf8"));
    for (const { expr } of groups[0].rules) {
      const referencedNames = expr.match(/berth_\w+/g).map((name: string) => name.replace(/_(bucket|count|sum)$/, ""));
      expect(listExportedNames()).toEqual(expect.arrayContaining(referencedNames));
    }
  });

  test("match the list in docs/monitoring.md", () => {
    const documentedNames = readFileSync("docs/monitoring.md", "utf8").match(/berth_\w+/g);
    expect(new Set(documentedNames)).toEqual(new Set(listExportedNames()));
  });
});

describe("metrics of a pooled environment with a cached step", () => {
  let environmentId: string;
  let workerMetrics: string;
  beforeAll(async () => {
    const config = {
      image: LAB.busyboxImage,
      setup_commands: [{ command: "true", cache: true }],
      pool: { size: 1 },
      networking: { type: "limited", allowed_hosts: [] },
    };
    environmentId = (await berth.call("POST", "environments", { name: "pooled", config })).id;
    await waitUntil("the pool is full", async () => sumMetric(await scrapeMetrics(berth.api), "pool_sandboxes") === 1);
    const session = await berth.createReadySession({ environment_id: environmentId });
    await berth.exec(session, "nslookup denied.test");
    // Denials are collected periodically.
    await waitUntil("a network denial is collected", async () => {
      workerMetrics = await scrapeMetrics(berth.worker);
      return sumMetric(workerMetrics, "network_denials_total") > 0;
    });
  });
  afterAll(() => berth.call("DELETE", `environments/${environmentId}`));

  test("count a network denial by reason", () => {
    expect(sumMetric(workerMetrics, "network_denials_total", "not_allowed")).toBeGreaterThan(0);
  });

  test.each(["cache_lookups_total", "pool_lookups_total"])("count only the caller's hit in %s", (name) => {
    expect(sumMetric(workerMetrics, name, '"hit"')).toBe(1);
    expect(sumMetric(workerMetrics, name)).toBe(1);
  });

  test("label the time to ready with the cache and pool results", () => {
    expect(sumMetric(workerMetrics, "time_to_ready_seconds_count", '"hit"', 'pooled="true"')).toBe(1);
  });

  test("exclude builds and pooled sandboxes from the time to ready", () => {
    // `readySession` and this block's session.
    expect(sumMetric(workerMetrics, "time_to_ready_seconds_count")).toBe(2);
  });
});

describe("log records", () => {
  const waitForRequestRecord = (id: string) =>
    waitUntil(`request ${id} is logged`, () => parseLogRecords(berth.api).find(({ requestId }) => requestId === id));

  test("of a request have its session ID", async () => {
    const records = await Promise.all(Object.values(requestIds).map(waitForRequestRecord));
    const expectedIds = [readySession.id, failedSession.id, failedSession.id, readySession.id];
    expect(records.map(({ sessionId }) => sessionId)).toEqual(expectedIds);
  });

  test("of a request have the caller's trace ID", async () => {
    expect((await waitForRequestRecord(requestIds.createReady)).traceId).toBe(TRACE_ID);
  });

  test("of a session failure have the ID of the request that started the attempt", async () => {
    const listFailureRecords = () => parseLogRecords(berth.worker).filter(({ msg }) => msg === "the session failed");
    await waitUntil("both failures are logged", () => listFailureRecords().length === 2);
    // A failure is logged after its commit, which already permits the retry, so the records can be in either order.
    expect(listFailureRecords()).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ sessionId: failedSession.id, requestId: requestIds.createFailed }),
        expect.objectContaining({ sessionId: failedSession.id, requestId: requestIds.resolve }),
      ]),
    );
  });
});

describe("on SIGTERM during a command", () => {
  let gate: CommandGate;
  let pendingExec: Promise<ExecResult>;
  let pendingExitCodes: Promise<(number | null)[]>;
  beforeAll(async () => {
    gate = new CommandGate(berth);
    pendingExec = berth.exec(readySession, `${gate.command}; echo finished`);
    await gate.waitForStarts();
    pendingExitCodes = Promise.all(DAEMON_NAMES.map((name) => berth[name].stop("SIGTERM")));
  });

  test.each(DAEMON_NAMES)("berth %s becomes unready while it remains live", async (daemonName) => {
    await waitUntil("/readyz returns 503", async () => (await fetchStatus(berth[daemonName], "readyz")) === 503);
    expect(await fetchStatus(berth[daemonName], "healthz")).toBe(200);
  });

  test("the worker deregisters before it exits", async () => {
    await waitUntil("the worker is deregistered", () => berth.query("select id from workers").length === 0);
    expect(berth.worker.isRunning).toBe(true);
  });

  describe("after the command exits", () => {
    let exitCodes: (number | null)[];
    let spans: Span[];
    beforeAll(async () => {
      gate.open();
      exitCodes = await pendingExitCodes;
      spans = traceCollector
        .listRequests("/v1/traces")
        .flatMap(({ body }) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans);
    });

    test("the caller receives its complete result", async () => {
      expect(await pendingExec).toMatchObject({ exit_code: 0, stdout: "finished\n" });
    });

    test("both processes exit with code 0", () => {
      expect(exitCodes).toEqual([0, 0]);
    });

    describe("the flushed spans", () => {
      const findParent = (span?: Span) => spans.find(({ spanId }) => spanId === span?.parentSpanId);
      const findAttribute = (span: Span, name: string) =>
        span.attributes.find(({ key }) => key === `berth.${name}`)?.value.stringValue;
      const listStepSpans = () => spans.filter(({ traceId, name }) => traceId === TRACE_ID && name.startsWith("step "));
      /** Returns an array that has `value` once for each step of `readySession`. */
      const repeatForEachStep = (value: unknown) => readySession.steps.map(() => value);

      test("include one span for each step in the caller's trace", () => {
        const stepIds = listStepSpans().map((span) => findAttribute(span, "step_id"));
        expect(stepIds.toSorted()).toEqual(readySession.steps.map(({ id }) => id).toSorted());
      });

      test("link each step to the caller's span through an activity and the request", () => {
        const ancestors = listStepSpans().map((span) => [findParent(span), findParent(findParent(span))]);
        expect(ancestors).toMatchObject(
          repeatForEachStep([
            { name: expect.stringMatching(/^activity /) },
            { name: "POST /v1/sessions", parentSpanId: CALLER_SPAN_ID },
          ]),
        );
      });

      test("have the session ID and the request ID on each step", () => {
        const ids = listStepSpans().map((span) => [
          findAttribute(span, "session_id"),
          findAttribute(span, "request_id"),
        ]);
        expect(ids).toEqual(repeatForEachStep([readySession.id, requestIds.createReady]));
      });

      test("link each failed step to the request that started its attempt", () => {
        const failedSpans = spans.filter(
          ({ name, status }) => name === "step command" && status.code === SPAN_STATUS_ERROR,
        );
        const requestNames = failedSpans.map((span) => findParent(findParent(span))?.name);
        expect(requestNames.toSorted()).toEqual(["POST /v1/sessions", "POST /v1/sessions/:id/resolve"]);
      });

      test("link a worker RPC to its request", () => {
        const rpcSpan = spans.find(
          (span) => span.name === "worker exec" && findAttribute(span, "request_id") === requestIds.exec,
        );
        expect(findParent(rpcSpan)?.name).toBe("POST /v1/sessions/:id/exec");
      });

      test("contain no caller-supplied text", () => {
        expect(JSON.stringify(traceCollector.requests)).not.toContain(SECRET);
      });
    });
  });
});

describe("with a shutdown delay for the API and a shutdown timeout of 0 for the worker", () => {
  let gate: CommandGate;
  let workerExitCode: number | null;
  let execResponse: ApiResponse;
  beforeAll(async () => {
    berth.api.env.BERTH_SHUTDOWN_DELAY_SECONDS = "600";
    berth.worker.env.BERTH_SHUTDOWN_SECONDS = "0";
    await Promise.all([berth.api.start(), berth.worker.start()]);
    berth.api.sendSignal("SIGTERM");
    await waitUntil("the API is not ready", async () => (await fetch(`${berth.url}/readyz`)).status === 503);
    gate = new CommandGate(berth);
    const pendingResponse = berth.request("POST", `sessions/${readySession.id}/exec`, { command: gate.command });
    await gate.waitForStarts();
    workerExitCode = await berth.worker.stop("SIGTERM");
    execResponse = await pendingResponse;
  });

  test("the API serves a new request after SIGTERM", () => {
    expect(gate.startCount).toBe(1);
  });

  test("the worker exits with code 0 without waiting for the command", () => {
    expect(workerExitCode).toBe(0);
  });

  test("the caller receives outcome_unknown", () => {
    expect(execResponse.body.error).toMatchObject({
      message: "The command may have run, but its worker is shutting down.",
      details: { error_code: "outcome_unknown" },
    });
  });
});
