import { isOperator } from "../../core/auth/access-control.ts";
import { ApiError } from "../../core/errors.ts";
import { createKeySchema } from "../../core/schemas/keys.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { apiKeyResponseSchema, createdApiKeyResponseSchema } from "../../core/schemas/responses/keys.ts";
import { createKey, findKey, listKeys, revokeKey } from "../../store/auth/api-keys.ts";
import { requireFound } from "../http/assertions.ts";
import { paginationParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializePage } from "../serializers/common.ts";
import { serializeApiKey } from "../serializers/keys.ts";

const requireKey = async ({ store, caller, id }: RouteContext) =>
  requireFound(await findKey(store, caller, id), "key", id);

export const keyRoutes = [
  defineRoute({
    method: "POST",
    path: "keys",
    access: "admin",
    summary: "Create an API key",
    body: createKeySchema,
    response: createdApiKeyResponseSchema,
    async handler({ store, caller, body }) {
      if ((body.tenant ?? caller.tenant) !== caller.tenant && !isOperator(caller)) {
        throw new ApiError("forbidden", "tenant: only an operator can create keys for another tenant", "tenant");
      }
      if (caller.maxSessions !== null)
        throw new ApiError("forbidden", "A key with max_sessions cannot create keys, which would bypass its limit.");
      const { row, secret } = await createKey(store, caller, body);
      return { ...serializeApiKey(row), key: secret };
    },
  }),
  defineRoute({
    method: "GET",
    path: "keys",
    access: "admin",
    summary: "List API keys",
    query: paginationParams,
    response: createPageSchema(apiKeyResponseSchema),
    handler: async ({ store, caller, query }) => serializePage(await listKeys(store, caller, query), serializeApiKey),
  }),
  defineRoute({
    method: "GET",
    path: "keys/:id",
    access: "admin",
    summary: "Get an API key, without its secret",
    response: apiKeyResponseSchema,
    handler: async (context) => serializeApiKey(await requireKey(context)),
  }),
  defineRoute({
    method: "DELETE",
    path: "keys/:id",
    access: "admin",
    summary: "Revoke an API key",
    response: apiKeyResponseSchema,
    async handler(context) {
      await revokeKey(context.store, (await requireKey(context)).id);
      return serializeApiKey(await requireKey(context));
    },
  }),
];
