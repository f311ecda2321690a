import type { ActivityInterceptorsFactory } from "@temporalio/worker";
import { STEP_MARKER_PREFIX } from "../core/protocols/workflow.ts";
import { withSpan } from "../platform/telemetry/tracing.ts";
import { findRequestOrigin } from "../store/sessions/request-origins.ts";
import type { Store } from "../store/store.ts";

/**
 * Runs each activity in a span, with the context of the API request that caused it. That context is read from the
 * store, so that workflow histories need not carry it.
 */
export function createTracingInterceptor(store: Store): ActivityInterceptorsFactory {
  return ({ info }) => ({
    inbound: {
      async execute(input, next) {
        if (info.activityType.startsWith(STEP_MARKER_PREFIX)) return next(input);
        const sessionId = (input.args[0] as { sessionId?: string } | undefined)?.sessionId;
        const requestContext = { sessionId, ...(sessionId && (await findRequestOrigin(store.db, sessionId))) };
        return withSpan(`activity ${info.activityType}`, requestContext, { "berth.attempt": info.attempt }, () =>
          next(input),
        );
      },
    },
  });
}
