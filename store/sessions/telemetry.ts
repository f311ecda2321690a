/** Derives metrics and spans from session events. */
import { PHASE_BY_FAILURE_CODE } from "../../core/errors.ts";
import type { SessionEventBody } from "../../core/schemas/responses/events.ts";
import type { Step } from "../../core/schemas/responses/sessions.ts";
import { cacheReportFormat } from "../../core/stored/session.ts";
import { metrics } from "../../platform/telemetry/metrics.ts";
import { getRequestContext } from "../../platform/telemetry/request-context.ts";
import { tracer } from "../../platform/telemetry/tracing.ts";
import type { Row } from "../schema/tables.ts";

function recordStepTelemetry({ id: sessionId, purpose }: Row<"sessions">, step: Step): void {
  const { id, kind, state, attempt, exit_code, started_at, ended_at } = step;
  // Skipping a step ends an attempt whose failure has already been recorded.
  if (!started_at || !ended_at || state === "skipped") return;
  const startTime = new Date(started_at);
  const endTime = new Date(ended_at);
  const durationSeconds = Math.max(0, endTime.getTime() - startTime.getTime()) / 1000;
  metrics?.stepDuration.observe({ purpose, kind, state }, durationSeconds);
  const context = { ...getRequestContext(), sessionId };
  tracer?.startSpan({ name: `step ${kind}`, parentTraceparent: context.traceparent, startTime }).end({
    context,
    attributes: { "berth.step_id": id, "berth.attempt": attempt, "process.exit.code": exit_code ?? undefined },
    errorType: state === "failed" || state === "uncertain" ? state : undefined,
    endTime,
  });
}

function recordSessionMetrics(session: Row<"sessions">, event: SessionEventBody): void {
  if (!metrics) return;
  if ("phase" in event) metrics.sessionTransitions.labels(event.phase).inc();
  // Resolving an uncertain session as failed emits its error again. The phase check avoids counting it twice.
  if (event.type === "session.error" && PHASE_BY_FAILURE_CODE[event.error.code] === session.phase) {
    metrics.sessionFailures.labels(event.error.code).inc();
  }
  if (event.type === "session.network_denied") metrics.networkDenials.labels(event.reason).inc();
  if (event.type === "session.cache_checked") {
    if (event.cache) metrics.cacheLookups.labels(event.cache.status).inc();
    if (session.pool_key) metrics.poolLookups.labels(event.warm ? "hit" : "miss").inc();
  }
  // Only the first epoch is measured, because a later one includes the wait for a caller's decision.
  if (event.type === "session.status_idle" && session.round === 0 && session.ready_at) {
    const cache = session.cache ? cacheReportFormat.parse(session.cache).status : "none";
    metrics.timeToReady.observe(
      { cache, pooled: String(session.pool_key !== null) },
      Math.max(0, session.ready_at - session.created_at) / 1000,
    );
  }
}

/** Records the telemetry of a transaction's events. Call it after the commit, so that a rollback is never counted. */
export function recordEventTelemetry(session: Row<"sessions">, events: SessionEventBody[]): void {
  for (const event of events) {
    if (event.type === "session.step_ended") recordStepTelemetry(session, event.step);
    else if (session.purpose === "session") recordSessionMetrics(session, event);
  }
}
