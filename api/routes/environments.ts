import { type ConfigPatch, patchConfig, patchMetadata } from "../../core/config/patch.ts";
import type { Config } from "../../core/schemas/config.ts";
import { createLineSchema } from "../../core/schemas/fields.ts";
import { createEnvironmentSchema, updateEnvironmentSchema } from "../../core/schemas/requests.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import {
  environmentDeletedResponseSchema,
  environmentResponseSchema,
} from "../../core/schemas/responses/environments.ts";
import { metadataFormat } from "../../core/stored/common.ts";
import { listEnvironments } from "../../store/resources/environments.ts";
import { archivableListParams, booleanParam } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializePage } from "../serializers/common.ts";
import { serializeEnvironment } from "../serializers/environments.ts";
import {
  archiveTenantEnvironment,
  createTenantEnvironment,
  deleteTenantEnvironment,
  requireEnvironment,
  updateTenantEnvironment,
} from "../services/environments.ts";

/** Removes the defaults that validation added to the network policies. In a patch they would overwrite stored values. */
function buildConfigPatch({ request }: RouteContext, config: Config): ConfigPatch {
  const rawConfig = (request.body as { config: Record<string, object> }).config;
  const pickSentFields = (field: "networking" | "setup_networking") =>
    config[field] &&
    Object.fromEntries(Object.entries(config[field]).filter(([key]) => key in (rawConfig[field] ?? {})));
  return { ...config, networking: pickSentFields("networking"), setup_networking: pickSentFields("setup_networking") };
}

export const environmentRoutes = [
  defineRoute({
    method: "POST",
    path: "environments",
    summary: "Create an environment. A config with which every session would fail is rejected.",
    body: createEnvironmentSchema,
    response: environmentResponseSchema,
    handler: async (context) => serializeEnvironment(await createTenantEnvironment(context, context.body)),
  }),
  defineRoute({
    method: "GET",
    path: "environments",
    summary: "List the tenant's environments",
    query: { ...archivableListParams, name: createLineSchema(256).optional() },
    response: createPageSchema(environmentResponseSchema),
    handler: async ({ store, caller, query }) =>
      serializePage(await listEnvironments(store, caller.tenant, query), serializeEnvironment),
  }),
  defineRoute({
    method: "GET",
    path: "environments/:id",
    summary: "Get an environment, without its variables, tokens and inline files",
    response: environmentResponseSchema,
    handler: async (context) => serializeEnvironment(await requireEnvironment(context)),
  }),
  defineRoute({
    method: "POST",
    path: "environments/:id",
    summary: "Update an environment for later sessions. An omitted field is unchanged, and null clears a field.",
    query: { replace: booleanParam.default(false).describe("Reset omitted fields to their defaults") },
    body: updateEnvironmentSchema,
    response: environmentResponseSchema,
    async handler(context) {
      const { name, description, metadata, config } = context.body;
      const shouldReplace = context.query.replace;
      const updated = await updateTenantEnvironment(context, (stored) => {
        const base = shouldReplace
          ? { description: null, metadata: {}, config: {} }
          : { ...stored, metadata: metadataFormat.parse(stored.metadata) };
        const isConfigUnchanged = config === undefined && !shouldReplace;
        return {
          name: name ?? stored.name,
          description: description === undefined ? base.description : description,
          metadata: patchMetadata(base.metadata, metadata),
          config: isConfigUnchanged
            ? undefined
            : config
              ? patchConfig(base.config, buildConfigPatch(context, config))
              : {},
        };
      });
      return serializeEnvironment(updated);
    },
  }),
  defineRoute({
    method: "POST",
    path: "environments/:id/archive",
    summary: "Archive an environment, so that it cannot be modified or used by new sessions",
    response: environmentResponseSchema,
    handler: async (context) => serializeEnvironment(await archiveTenantEnvironment(context)),
  }),
  defineRoute({
    method: "DELETE",
    path: "environments/:id",
    summary: "Delete an environment. Its sessions keep running.",
    response: environmentDeletedResponseSchema,
    async handler(context) {
      await deleteTenantEnvironment(context);
      return { id: context.id, environment_id: context.id, type: "environment_deleted" };
    },
  }),
];
