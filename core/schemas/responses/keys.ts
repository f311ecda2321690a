/** API keys and session tokens. */
import { z } from "zod";
import { TOOL_NAMES } from "../processes.ts";
import { createIdentityFields, timestampSchema } from "./common.ts";

export const apiKeyResponseSchema = z
  .strictObject({
    ...createIdentityFields("key"),
    tenant: z.string(),
    owner: z.string(),
    role: z.enum(["admin", "user"]),
    max_sessions: z.int().nullable(),
    hint: z.string().describe("The key's last four characters"),
    created_by: z.string(),
    created_at: timestampSchema,
    revoked_at: timestampSchema.nullable(),
  })
  .meta({ id: "Key" });

export type ApiKey = z.output<typeof apiKeyResponseSchema>;

export const createdApiKeyResponseSchema = apiKeyResponseSchema.extend({
  key: z.string().describe("Returned only when the key is created"),
});

export type CreatedApiKey = z.output<typeof createdApiKeyResponseSchema>;

export const sessionTokenResponseSchema = z
  .strictObject({
    token: z.string(),
    mcp_url: z.string(),
    tools: z.array(z.enum(TOOL_NAMES)),
    credential_ids: z.array(z.string()),
    expires_at: timestampSchema,
  })
  .meta({ id: "SessionToken" });

export type SessionTokenResponse = z.output<typeof sessionTokenResponseSchema>;
