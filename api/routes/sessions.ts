import { z } from "zod";
import { createValidationError } from "../../core/errors.ts";
import { createLineSchema, createUnsupportedFieldSchema, metadataInputSchema } from "../../core/schemas/fields.ts";
import {
  type CreateSessionRequest,
  createSessionSchema,
  extendSessionSchema,
  INFERENCE_UNSUPPORTED_MESSAGE,
  resolveSessionSchema,
  updateSessionSchema,
} from "../../core/schemas/requests.ts";
import {
  sessionDeletedResponseSchema,
  sessionPageResponseSchema,
  sessionResponseSchema,
} from "../../core/schemas/responses/sessions.ts";
import { PHASES, SESSION_STATUSES, STATUS_BY_PHASE } from "../../core/session/phases.ts";
import { findAgent } from "../../store/resources/agents.ts";
import { extendSession } from "../../store/sessions/lifetime.ts";
import { markSessionArchived, updateTitleAndMetadata } from "../../store/sessions/metadata.ts";
import { listSessions } from "../../store/sessions/queries.ts";
import { resolveSession } from "../../store/sessions/recovery.ts";
import { withSessionTransaction } from "../../store/sessions/transaction.ts";
import {
  archivableListParams,
  createdAtParams,
  createListParam,
  createNumberParam,
  waitSecondsParam,
} from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializePage } from "../serializers/common.ts";
import { serializeSession } from "../serializers/sessions.ts";
import { createReadBackErrorHandler, createSessionIdempotently } from "../services/session-creation.ts";
import { deleteSession, getSessionResponse, notifySessionWorkflow, requireSession } from "../services/sessions.ts";
import { resolveSessionRequest } from "../services/spec-resolution.ts";

const waitParams = {
  wait: waitSecondsParam.describe("Seconds to wait for the session to be neither queued nor initializing"),
};

type AgentReference = CreateSessionRequest["agent"];

/** Returns `reference` with an explicit version if it names a stored agent. Any other value is a label, and is unchanged. */
async function pinAgentVersion({ store, caller }: RouteContext, reference: AgentReference): Promise<AgentReference> {
  const { id, version } = typeof reference === "string" ? { id: reference, version: null } : (reference ?? {});
  const agent = id && (await findAgent(store.db, caller.tenant, id));
  if (!agent) return reference;
  if (agent.archived_at) throw createValidationError("agent", `${id} is archived`);
  if ((version ?? 0) > agent.version) throw createValidationError("agent.version", `must be at most ${agent.version}`);
  return { type: "agent", id: agent.id, version: version ?? agent.version };
}

export const sessionRoutes = [
  defineRoute({
    method: "POST",
    path: "sessions",
    summary: "Create a session, which provisions a sandbox and runs its setup",
    idempotent: true,
    query: waitParams,
    body: createSessionSchema,
    response: sessionResponseSchema,
    async handler(context) {
      const session = await createSessionIdempotently(context, async () => {
        const request = { ...context.body, agent: await pinAgentVersion(context, context.body.agent) };
        return { request, resolved: await resolveSessionRequest(context, request) };
      });
      return getSessionResponse(context, session, context.query.wait).catch(
        createReadBackErrorHandler(context, session),
      );
    },
  }),
  defineRoute({
    method: "GET",
    path: "sessions",
    summary: "List the caller's sessions. An admin gets all of the tenant's sessions.",
    query: {
      ...archivableListParams,
      ...createdAtParams,
      phase: createListParam(z.enum(PHASES)),
      statuses: createListParam(z.enum(SESSION_STATUSES)),
      host: createLineSchema(128).optional(),
      environment_id: createLineSchema(128).optional(),
      agent_id: createLineSchema(256).optional(),
      agent_version: createNumberParam(z.int().min(1)).optional(),
      metadata: metadataInputSchema.default({}),
      deployment_id: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
      memory_store_id: createUnsupportedFieldSchema(INFERENCE_UNSUPPORTED_MESSAGE),
    },
    response: sessionPageResponseSchema,
    async handler({ store, workflows, caller, query }) {
      const { phase: requestedPhases, statuses } = query;
      if (query.agent_version && !query.agent_id) throw createValidationError("agent_version", "requires agent_id");
      const phases = statuses
        ? (requestedPhases ?? PHASES).filter((phase) => statuses.includes(STATUS_BY_PHASE[phase]))
        : requestedPhases;
      const page = await listSessions(store, caller, { ...query, phases }, query);
      return {
        ...serializePage(page, (record) => serializeSession(record, workflows)),
        prev_page: page.previous ?? null,
      };
    },
  }),
  defineRoute({
    method: "GET",
    path: "sessions/:id",
    summary: "Get a session, optionally after waiting for its setup to end",
    query: waitParams,
    response: sessionResponseSchema,
    handler: async (context) => getSessionResponse(context, await requireSession(context), context.query.wait),
  }),
  defineRoute({
    method: "DELETE",
    path: "sessions/:id",
    summary: "End a session in any phase. Its record is kept.",
    response: sessionDeletedResponseSchema,
    async handler(context) {
      await deleteSession(context, await requireSession(context));
      return { id: context.id, type: "session_deleted" };
    },
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id",
    summary: "Update a session's title or metadata",
    body: updateSessionSchema,
    response: sessionResponseSchema,
    async handler(context) {
      const { store, body } = context;
      const session = await requireSession(context);
      await withSessionTransaction(store, session.id, (transaction) => updateTitleAndMetadata(transaction, body));
      return getSessionResponse(context, session);
    },
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id/archive",
    summary: "End a session, and hide it from lists",
    response: sessionResponseSchema,
    async handler(context) {
      const session = await requireSession(context);
      await deleteSession(context, session);
      await markSessionArchived(context.store, session.id);
      return getSessionResponse(context, session);
    },
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id/resolve",
    summary: "Decide how a failed or uncertain session continues",
    query: waitParams,
    body: resolveSessionSchema,
    response: sessionResponseSchema,
    async handler(context) {
      const { id } = await requireSession(context);
      const session = await resolveSession(context.store, id, context.body, context.caller.owner);
      notifySessionWorkflow(context, session);
      return getSessionResponse(context, session, context.query.wait);
    },
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id/extend",
    summary: "Extend a session's lifetime",
    body: extendSessionSchema,
    response: sessionResponseSchema,
    async handler(context) {
      const { id } = await requireSession(context);
      return getSessionResponse(context, await extendSession(context.store, id, context.body.ttl_seconds * 1000));
    },
  }),
];
