/** Streams a session's native events in OpenAI's event format. */
import type { SessionEvent } from "../../core/schemas/responses/events.ts";
import { hasSetupEnded } from "../../core/session/phases.ts";
import type { OpenAISessionRecord } from "../../store/sessions/openai-sessions.ts";
import type { RouteContext } from "../http/route.ts";
import { formatSseFrame, SSE_KEEP_ALIVE_FRAME, sendStream } from "../http/streams.ts";
import { followSessionEvents } from "../services/session-events.ts";
import { serializeOpenAiSession } from "./serializers.ts";

type EventError = { type: string; code: string; message: string };

/** With `setup` the stream closes when setup ends. With `session` it closes when the session fails or terminates. */
type StreamScope = "setup" | "session";

/**
 * Returns a function that translates one native event to zero or more OpenAI events. The function is stateful: call it
 * with all of the session's events, in order.
 */
export function createEventTranslator(record: OpenAISessionRecord) {
  const session = serializeOpenAiSession(record);
  const session_id = session.id;
  const buildEnvironmentEvent = <Status extends string>(status: Status, error: EventError | null = null) => ({
    type: `agent.session.environment.${status}` as const,
    session_id,
    turn_id: null,
    environment: { id: session_id, type: "openai_hosted", status, error },
  });
  const buildSessionEvent = <Name extends string>(name: Name, error: string | null = null) => ({
    type: `agent.session.${name}` as const,
    session: { ...session, error, status: error === null ? ("idle" as const) : ("failed" as const) },
  });
  const buildErrorEvent = (error: EventError) => ({
    type: "error" as const,
    session_id,
    error: { ...error, param: null },
  });
  let setupState: "notStarted" | "running" | "ended" = "notStarted";
  let resetCount = 0;

  return (event: SessionEvent) => {
    const previousState = setupState;
    switch (event.type) {
      case "session.status_running":
        setupState = "running";
        if (previousState === "notStarted") return [buildSessionEvent("created"), buildEnvironmentEvent("pending")];
        return previousState === "running" ? [] : [buildEnvironmentEvent("pending")];
      case "session.status_idle":
        setupState = "ended";
        return [buildEnvironmentEvent("ready"), buildEnvironmentEvent("connected"), buildSessionEvent("idle")];
      case "session.error": {
        setupState = "ended";
        const { code, message, retry_status } = event.error;
        const error = { type: "environment_error", message, code };
        if (retry_status.type !== "terminal") return [buildEnvironmentEvent("pending", error), buildErrorEvent(error)];
        return [
          buildEnvironmentEvent("failed", { ...error, code: "environment_connection_failed" }),
          buildErrorEvent({ ...error, code: "sandbox_error" }),
          buildSessionEvent("failed", message),
        ];
      }
      case "session.resolved": {
        if (event.action !== "recreate") return [];
        const fields = { session_id, turn_id: null, environment_id: session_id, reset_count: ++resetCount };
        return [{ type: "agent.session.environment.reset" as const, ...fields }];
      }
      case "session.status_terminated":
        if (event.reason === "failed") return [];
        if (event.reason === "deleted") return [buildEnvironmentEvent("expired")];
        return [buildEnvironmentEvent("expired"), buildSessionEvent("expired")];
      default:
        return [];
    }
  };
}

async function* generateSseFrames(
  context: RouteContext,
  record: OpenAISessionRecord,
  scope: StreamScope,
): AsyncGenerator<string> {
  const translateEvent = createEventTranslator(record);
  const batches = followSessionEvents({ ...context, id: record.session.id }, 0, (phase) =>
    scope === "setup" ? hasSetupEnded(phase) : phase === "failed",
  );
  for await (const nativeEvents of batches) {
    const events = nativeEvents.flatMap((nativeEvent) =>
      translateEvent(nativeEvent).map((event, index) => ({ event_id: `${nativeEvent.id}_${index}`, ...event })),
    );
    yield events.map((event) => formatSseFrame(event.event_id, event)).join("") || SSE_KEEP_ALIVE_FRAME;
  }
}

/** Sends server-sent events from the session's first event on, so a client that connects late still sees a failure. */
export function sendOpenAiEvents(
  context: RouteContext,
  record: OpenAISessionRecord,
  scope: StreamScope,
): Promise<void> {
  return sendStream(context, "text/event-stream", generateSseFrames(context, record, scope));
}
