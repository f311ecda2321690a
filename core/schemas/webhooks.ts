import { z } from "zod";
import { normalizeHost } from "../network/host-rules.ts";
import { WEBHOOK_EVENT_TYPES } from "../session/webhooks.ts";
import { createLineSchema } from "./fields.ts";

const webhookUrlSchema = createLineSchema(2048).superRefine((url, context) => {
  const addIssue = (message: string) => context.addIssue({ code: "custom", message });
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return addIssue("must be an http:// or https:// URL");
  const { username, password, hostname, port } = new URL(url);
  if (username || password) addIssue("must not contain a user or password; verify the delivery's signature instead");
  if (!normalizeHost(hostname)) addIssue("must have a host name or an IPv4 address");
  if (port === "0") addIssue("must not have port 0");
});

export const createWebhookSchema = z.strictObject({
  url: webhookUrlSchema,
  events: z
    .array(z.enum(WEBHOOK_EVENT_TYPES))
    .min(1)
    .max(100)
    .default([...WEBHOOK_EVENT_TYPES]),
});

export type CreateWebhookRequest = z.output<typeof createWebhookSchema>;
