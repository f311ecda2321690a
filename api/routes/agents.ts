/** Anthropic's agent objects. Berth stores them for the caller's harness, and runs no model. */
import { z } from "zod";
import { getOwnership } from "../../core/auth/access-control.ts";
import { patchFields, patchMetadata } from "../../core/config/patch.ts";
import { ApiError } from "../../core/errors.ts";
import { createAgentSchema, updateAgentSchema } from "../../core/schemas/agents.ts";
import { agentResponseSchema } from "../../core/schemas/responses/agents.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { retryOnConflict, updateIfUnchanged } from "../../store/database/optimistic-update.ts";
import {
  type AgentRecord,
  createAgent,
  findAgent,
  findAgentVersion,
  listAgents,
  updateAgentIfUnchanged,
} from "../../store/resources/agents.ts";
import { assertCanModify, assertNotArchived, requireFound } from "../http/assertions.ts";
import { archivableListParams, createdAtParams, createNumberParam, paginationParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializeAgent } from "../serializers/agents.ts";
import { serializePage } from "../serializers/common.ts";

const versionParam = createNumberParam(z.int().min(1)).optional();

const requireAgent = async ({ store, caller, id }: RouteContext) =>
  requireFound(await findAgent(store.db, caller.tenant, id), "agent", id);

async function requireModifiableAgent(context: RouteContext): Promise<AgentRecord> {
  const agent = await requireAgent(context);
  assertCanModify(context.caller, agent);
  return agent;
}

export const agentRoutes = [
  defineRoute({
    method: "POST",
    path: "agents",
    summary: "Store an agent definition for sessions to reference. Berth does not run it.",
    body: createAgentSchema,
    response: agentResponseSchema,
    handler: async ({ store, caller, body }) => serializeAgent(await createAgent(store, getOwnership(caller), body)),
  }),
  defineRoute({
    method: "GET",
    path: "agents",
    summary: "List the tenant's agents",
    query: { ...archivableListParams, ...createdAtParams },
    response: createPageSchema(agentResponseSchema),
    handler: async ({ store, caller, query }) =>
      serializePage(await listAgents(store, caller.tenant, query), serializeAgent),
  }),
  defineRoute({
    method: "GET",
    path: "agents/:id",
    summary: "Get the latest version of an agent, or a specific one",
    query: { version: versionParam },
    response: agentResponseSchema,
    async handler(context) {
      const { version } = context.query;
      const agentVersion = await findAgentVersion(context.store.db, await requireAgent(context), version);
      return serializeAgent(requireFound(agentVersion, "version", `${version}`));
    },
  }),
  defineRoute({
    method: "GET",
    path: "agents/:id/versions",
    summary: "List an agent's versions, newest first",
    query: { limit: paginationParams.limit, page: versionParam },
    response: createPageSchema(agentResponseSchema),
    async handler(context) {
      const { store, query } = context;
      const agent = await requireAgent(context);
      // The page cursor is the number of the page's first, and therefore highest, version.
      const firstVersion = Math.min(query.page ?? agent.version, agent.version);
      const pageSize = Math.min(query.limit, firstVersion);
      const versions = await Promise.all(
        Array.from({ length: pageSize }, (_, index) => findAgentVersion(store.db, agent, firstVersion - index)),
      );
      const next = firstVersion > pageSize ? String(firstVersion - pageSize) : null;
      return serializePage({ rows: versions.filter((version) => version !== undefined), next }, serializeAgent);
    },
  }),
  defineRoute({
    method: "POST",
    path: "agents/:id",
    summary: "Update an agent, which creates a new version",
    body: updateAgentSchema,
    response: agentResponseSchema,
    async handler(context) {
      const { version: expectedVersion, metadata: metadataPatch, ...changes } = context.body;
      const updated = await retryOnConflict(async () => {
        const agent = await requireModifiableAgent(context);
        assertNotArchived(agent);
        if (expectedVersion !== undefined && expectedVersion !== agent.version)
          throw new ApiError("stale_version", `version: the latest is ${agent.version}`, "version");
        const metadata = patchMetadata(agent.definition.metadata ?? {}, metadataPatch);
        return updateAgentIfUnchanged(context.store, agent, patchFields(agent.definition, { ...changes, metadata }));
      });
      return serializeAgent(updated);
    },
  }),
  defineRoute({
    method: "POST",
    path: "agents/:id/archive",
    summary: "Archive an agent, so that new sessions cannot reference it",
    response: agentResponseSchema,
    async handler(context) {
      await retryOnConflict(async () => {
        const agent = await requireModifiableAgent(context);
        return agent.archived_at
          ? agent
          : updateIfUnchanged(context.store.db, "agents", agent, { archived_at: Date.now() });
      });
      return serializeAgent(await requireAgent(context));
    },
  }),
];
