/** An OpenAI environment template is a native environment. */
import { patchFields } from "../../../core/config/patch.ts";
import type { Config } from "../../../core/schemas/config.ts";
import { listEnvironments } from "../../../store/resources/environments.ts";
import { defineRoute } from "../../http/route.ts";
import {
  createTenantEnvironment,
  deleteTenantEnvironment,
  requireEnvironment,
  updateTenantEnvironment,
} from "../../services/environments.ts";
import { buildNativeConfig } from "../config-translation.ts";
import { createErrorTranslator } from "../error-translation.ts";
import { buildListQuery, type TemplateRequest, templateRequestSchema } from "../request-schemas.ts";
import { createOpenAiListSchema, openAiTemplateDeletedSchema, openAiTemplateSchema } from "../response-schemas.ts";
import { serializeOpenAiList, serializeOpenAiTemplate } from "../serializers.ts";

const TEMPLATES_PATH = "agents/environments/templates";
const translateError = createErrorTranslator("");

/**
 * Returns `storedConfig` with the request's fields applied. A null `files` or `packages` clears only the entries that
 * OpenAI's field can express, not other resources or package managers.
 */
function applyTemplateRequest(storedConfig: Config, request: TemplateRequest): Config {
  const clearedFields = {
    ...(request.files === null && { files: [] }),
    ...(request.packages === null && { packages: {} }),
  };
  return patchFields(storedConfig, buildNativeConfig({ ...request, ...clearedFields }, storedConfig));
}

export const openAiTemplateRoutes = [
  defineRoute({
    method: "POST",
    path: TEMPLATES_PATH,
    summary: "Create a template",
    body: templateRequestSchema,
    response: openAiTemplateSchema,
    async handler(context) {
      const request = { name: context.body.name ?? "", config: applyTemplateRequest({}, context.body) };
      return serializeOpenAiTemplate(await createTenantEnvironment(context, request).catch(translateError));
    },
  }),
  defineRoute({
    method: "GET",
    path: TEMPLATES_PATH,
    summary: "List the tenant's templates, which are its environments under /v1",
    query: buildListQuery(),
    response: createOpenAiListSchema(openAiTemplateSchema),
    handler: async ({ store, caller, query }) =>
      serializeOpenAiList(
        await listEnvironments(store, caller.tenant, { ...query, page: query.after }),
        serializeOpenAiTemplate,
      ),
  }),
  defineRoute({
    method: "GET",
    path: `${TEMPLATES_PATH}/:id`,
    summary: "Get a template, without its setup commands and environment variables",
    response: openAiTemplateSchema,
    handler: async (context) => serializeOpenAiTemplate(await requireEnvironment(context).catch(translateError)),
  }),
  defineRoute({
    method: "POST",
    path: `${TEMPLATES_PATH}/:id`,
    summary: "Update a template. Each field in the request replaces the stored value, and null resets it.",
    body: templateRequestSchema,
    response: openAiTemplateSchema,
    async handler(context) {
      const { name } = context.body;
      const updated = await updateTenantEnvironment(context, (stored) => ({
        name: name === null ? "" : name,
        config: applyTemplateRequest(stored.config, context.body),
      })).catch(translateError);
      return serializeOpenAiTemplate(updated);
    },
  }),
  defineRoute({
    method: "DELETE",
    path: `${TEMPLATES_PATH}/:id`,
    summary: "Delete a template. Existing sandboxes are not affected.",
    response: openAiTemplateDeletedSchema,
    async handler(context) {
      await deleteTenantEnvironment(context).catch(translateError);
      return { id: context.id, object: "agent.environment.template.deleted", deleted: true };
    },
  }),
];
