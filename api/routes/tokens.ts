/** Session tokens, which give an agent access to the tools of one session. */
import { createCredentialResolver, getInjectableCredential } from "../../core/config/credentials.ts";
import { SupersededError } from "../../core/errors.ts";
import { createTokenSchema, TOOL_NAMES } from "../../core/schemas/processes.ts";
import { sessionTokenResponseSchema } from "../../core/schemas/responses/keys.ts";
import { formatTimestamp } from "../../core/timestamps.ts";
import { createSessionToken } from "../../store/auth/session-tokens.ts";
import { decryptCredentials } from "../../store/resources/vaults.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { requireSession } from "../services/sessions.ts";

/** Returns `BERTH_URL` without a trailing slash or, if it is unset, the origin to which the request was sent. */
function getPublicBaseUrl({ settings, request }: RouteContext): string {
  return settings.BERTH_URL?.replace(/\/$/, "") ?? `${request.protocol}://${request.host}`;
}

async function assertCanInjectCredentials({ store, caller }: RouteContext, credentialIds: string[]): Promise<void> {
  const getCredential = createCredentialResolver(await decryptCredentials(store, caller, credentialIds));
  for (const [index, credentialId] of credentialIds.entries())
    getInjectableCredential(getCredential, credentialId, `credential_ids[${index}]`);
}

export const tokenRoutes = [
  defineRoute({
    method: "POST",
    path: "sessions/:id/tokens",
    summary: "Create a token that is valid only for this session's tools",
    body: createTokenSchema,
    response: sessionTokenResponseSchema,
    async handler(context) {
      const { store, caller, body, rootKey } = context;
      const { id: sessionId, phase } = await requireSession(context);
      if (phase === "terminated") throw new SupersededError();
      const credentialIds = body.credential_ids ?? [];
      await assertCanInjectCredentials(context, credentialIds);
      const tools = body.tools ?? [...TOOL_NAMES];
      const expiresAt = Date.now() + body.ttl_seconds * 1000;
      return {
        token: await createSessionToken(store, caller, { sessionId, tools, credentialIds }, expiresAt, rootKey),
        mcp_url: `${getPublicBaseUrl(context)}/v1/sessions/${sessionId}/mcp`,
        tools,
        credential_ids: credentialIds,
        expires_at: formatTimestamp(expiresAt),
      };
    },
  }),
];
