import { z } from "zod";
import { createValidationError } from "../../core/errors.ts";
import { createLineSchema } from "../../core/schemas/fields.ts";
import { INFERENCE_UNSUPPORTED_MESSAGE } from "../../core/schemas/requests.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { sessionEventResponseSchema } from "../../core/schemas/responses/events.ts";
import { parseEventSequence } from "../../core/session/events.ts";
import { readEvents } from "../../store/sessions/events.ts";
import { createdAtParams, createListParam, paginationParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { formatSseFrame, SSE_KEEP_ALIVE_FRAME, sendStream } from "../http/streams.ts";
import { takePage } from "../serializers/common.ts";
import { followSessionEvents, MAX_EVENTS_PER_READ } from "../services/session-events.ts";
import { requireSession } from "../services/sessions.ts";

/** Returns the sequence number of `eventId`, if there is one. Throws an error for `field` if it is not this session's. */
function parseEventCursor(sessionId: string, field: string, eventId: string | undefined): number | undefined {
  if (!eventId) return undefined;
  const sequence = parseEventSequence(sessionId, eventId);
  if (sequence === undefined) throw createValidationError(field, "must be the id of one of this session's events");
  return sequence;
}

async function* generateEventFrames(context: RouteContext, afterSequence: number): AsyncGenerator<string> {
  for await (const events of followSessionEvents(context, afterSequence))
    yield events.map((event) => formatSseFrame(event.id, event)).join("") || SSE_KEEP_ALIVE_FRAME;
}

export const eventRoutes = [
  defineRoute({
    method: "GET",
    path: "sessions/:id/events",
    summary: "List a session's events, oldest first",
    query: {
      ...paginationParams,
      ...createdAtParams,
      limit: paginationParams.limit.default(MAX_EVENTS_PER_READ),
      order: paginationParams.order.default("asc"),
      types: createListParam(createLineSchema(128)),
    },
    response: createPageSchema(sessionEventResponseSchema),
    async handler(context) {
      const { id } = await requireSession(context);
      const { limit, order, types, page, created_at } = context.query;
      const cursor = parseEventCursor(id, "page", page);
      // The extra event shows whether there is a next page.
      const events = await readEvents(context.store, id, { cursor, order, types, created_at, limit: limit + 1 });
      return takePage(events, limit);
    },
  }),
  defineRoute({
    method: "GET",
    path: "sessions/:id/events/stream",
    summary: "Stream a session's events, from the beginning or after Last-Event-ID",
    rawResponse: "events",
    async handler(context) {
      const { id } = await requireSession(context);
      const lastEventId = context.request.headers["last-event-id"]?.toString();
      const afterSequence = parseEventCursor(id, "Last-Event-ID", lastEventId) ?? 0;
      return sendStream(context, "text/event-stream", generateEventFrames(context, afterSequence));
    },
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id/events",
    summary: "Always fails, because Berth runs no model",
    body: z.unknown(),
    async handler(context) {
      await requireSession(context);
      throw createValidationError("events", `${INFERENCE_UNSUPPORTED_MESSAGE}. Use exec to run a command.`);
    },
  }),
];
