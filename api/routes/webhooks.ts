import { z } from "zod";
import { createValidationError } from "../../core/errors.ts";
import { isIpv4Address } from "../../core/network/host-rules.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import {
  createdWebhookResponseSchema,
  webhookDeletedResponseSchema,
  webhookDeliveryResponseSchema,
  webhookResponseSchema,
} from "../../core/schemas/responses/webhooks.ts";
import { createWebhookSchema } from "../../core/schemas/webhooks.ts";
import { DELIVERY_STATES } from "../../core/session/webhooks.ts";
import { BLOCKED_ADDRESS_REASON, resolveWebhookAddresses } from "../../platform/network/webhook-addresses.ts";
import { listDeliveries } from "../../store/webhooks/deliveries.ts";
import { createWebhook, deleteWebhook, findWebhook, listWebhooks } from "../../store/webhooks/webhooks.ts";
import { requireFound } from "../http/assertions.ts";
import { paginationParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializePage } from "../serializers/common.ts";
import { serializeWebhook, serializeWebhookDelivery } from "../serializers/webhooks.ts";

const requireWebhook = async ({ store, caller, id }: RouteContext) =>
  requireFound(await findWebhook(store, caller, id), "webhook", id);

export const webhookRoutes = [
  defineRoute({
    method: "POST",
    path: "webhooks",
    summary: "Create a webhook, and get its secret",
    body: createWebhookSchema,
    response: createdWebhookResponseSchema,
    async handler({ store, settings, caller, body }) {
      const url = new URL(body.url);
      // Any other host name is resolved and checked at each delivery attempt, because its addresses can change.
      const hasFixedAddress = isIpv4Address(url.hostname) || url.hostname === "localhost";
      if (hasFixedAddress && (await resolveWebhookAddresses(url, settings)).length === 0)
        throw createValidationError("url", `has ${BLOCKED_ADDRESS_REASON}`);
      const { row, secret } = await createWebhook(store, caller, body);
      return { ...serializeWebhook(store, row), secret };
    },
  }),
  defineRoute({
    method: "GET",
    path: "webhooks",
    summary: "List webhooks",
    query: paginationParams,
    response: createPageSchema(webhookResponseSchema),
    handler: async ({ store, caller, query }) =>
      serializePage(await listWebhooks(store, caller, query), (webhook) => serializeWebhook(store, webhook)),
  }),
  defineRoute({
    method: "GET",
    path: "webhooks/:id",
    summary: "Get a webhook",
    response: webhookResponseSchema,
    handler: async (context) => serializeWebhook(context.store, await requireWebhook(context)),
  }),
  defineRoute({
    method: "DELETE",
    path: "webhooks/:id",
    summary: "Delete a webhook and its deliveries",
    response: webhookDeletedResponseSchema,
    async handler(context) {
      const { id } = await requireWebhook(context);
      await deleteWebhook(context.store, id);
      return { id, type: "webhook_deleted" };
    },
  }),
  defineRoute({
    method: "GET",
    path: "webhooks/:id/deliveries",
    summary: "List a webhook's deliveries",
    query: { ...paginationParams, state: z.enum(DELIVERY_STATES).optional() },
    response: createPageSchema(webhookDeliveryResponseSchema),
    async handler(context) {
      const { store, query } = context;
      const { id } = await requireWebhook(context);
      return serializePage(await listDeliveries(store, id, query.state, query), serializeWebhookDelivery);
    },
  }),
];
