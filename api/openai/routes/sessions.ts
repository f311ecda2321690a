import { z } from "zod";
import { createValidationError } from "../../../core/errors.ts";
import { createLineSchema, metadataInputSchema } from "../../../core/schemas/fields.ts";
import { INFERENCE_UNSUPPORTED_MESSAGE } from "../../../core/schemas/requests.ts";
import { markSessionArchived } from "../../../store/sessions/metadata.ts";
import { listOpenAISessions } from "../../../store/sessions/openai-sessions.ts";
import { booleanParam } from "../../http/query-params.ts";
import { defineRoute } from "../../http/route.ts";
import { deleteSession } from "../../services/sessions.ts";
import { sendOpenAiEvents } from "../events.ts";
import { createHostedSession, requireHostedSession, updateHostedSession } from "../hosted-sessions.ts";
import { buildListQuery, createHostedSessionSchema, updateHostedSessionSchema } from "../request-schemas.ts";
import { createOpenAiListSchema, openAiSessionDeletedSchema, openAiSessionSchema } from "../response-schemas.ts";
import { serializeOpenAiList, serializeOpenAiSession } from "../serializers.ts";

export const openAiSessionRoutes = [
  defineRoute({
    method: "POST",
    path: "agents/sessions",
    summary: "Create a session, in a new sandbox or an existing one",
    idempotent: true,
    body: createHostedSessionSchema,
    response: openAiSessionSchema,
    rawResponse: "events",
    async handler(context) {
      const record = await createHostedSession(context, context.body);
      return context.body.stream ? sendOpenAiEvents(context, record, "setup") : serializeOpenAiSession(record);
    },
  }),
  defineRoute({
    method: "GET",
    path: "agents/sessions",
    summary: "List the sessions that were created through this API",
    query: {
      ...buildListQuery(),
      agent_id: createLineSchema(256).optional(),
      metadata: metadataInputSchema.optional(),
    },
    response: createOpenAiListSchema(openAiSessionSchema),
    async handler({ store, caller, query }) {
      const page = await listOpenAISessions(store, caller, "sessions", { ...query, page: query.after });
      return serializeOpenAiList(page, serializeOpenAiSession);
    },
  }),
  defineRoute({
    method: "GET",
    path: "agents/sessions/:id",
    summary: "Get a session. To check whether its sandbox is ready, get its environment.",
    response: openAiSessionSchema,
    handler: async (context) => serializeOpenAiSession(await requireHostedSession(context)),
  }),
  defineRoute({
    method: "POST",
    path: "agents/sessions/:id",
    summary: "Replace a session's metadata or its idle timeout",
    body: updateHostedSessionSchema,
    response: openAiSessionSchema,
    handler: async (context) => serializeOpenAiSession(await updateHostedSession(context, context.body)),
  }),
  defineRoute({
    method: "DELETE",
    path: "agents/sessions/:id",
    summary: "Delete a session and its sandbox, in any phase",
    response: openAiSessionDeletedSchema,
    async handler(context) {
      const { session } = await requireHostedSession(context);
      await deleteSession(context, session);
      await markSessionArchived(context.store, context.id);
      return { id: context.id, object: "agent.session.deleted", deleted: true };
    },
  }),
  defineRoute({
    method: "GET",
    path: "agents/sessions/:id/events",
    summary: "Stream a session's events from the beginning, until it fails or terminates",
    query: { include_obfuscation: booleanParam.refine((isEnabled) => !isEnabled, "must be false").optional() },
    rawResponse: "events",
    handler: async (context) => sendOpenAiEvents(context, await requireHostedSession(context), "session"),
  }),
  defineRoute({
    method: "POST",
    path: "agents/sessions/:id/events",
    summary: "Always returns an error, because Berth does not run models",
    body: z.unknown(),
    rawResponse: "none",
    async handler(context) {
      await requireHostedSession(context);
      throw createValidationError(
        "events",
        `${INFERENCE_UNSUPPORTED_MESSAGE}. Use /v1/sessions/${context.id}/exec to run a command.`,
      );
    },
  }),
];
