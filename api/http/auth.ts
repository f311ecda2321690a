import type { IncomingHttpHeaders } from "node:http";
import { type Caller, isOperator, ROOT_CALLER } from "../../core/auth/access-control.ts";
import { ApiError } from "../../core/errors.ts";
import { isSameSecret } from "../../platform/crypto.ts";
import { findKeyCaller } from "../../store/auth/api-keys.ts";
import { findTokenCaller, SESSION_TOKEN_PREFIX } from "../../store/auth/session-tokens.ts";
import type { ApiServices, RouteAccess } from "./route.ts";

/** The request decorator that holds the authenticated `Caller`. It is null on public routes. */
export const CALLER_DECORATOR = "caller";

/**
 * Returns the caller for the first valid API key or session token in `Authorization: Bearer` and `x-api-key`.
 * Throws `unauthenticated` if neither header has one.
 */
export async function authenticateRequest(
  { store, rootKey }: ApiServices,
  headers: IncomingHttpHeaders,
): Promise<Caller> {
  const bearerToken = /^Bearer +(.+)$/i.exec(headers.authorization ?? "")?.[1];
  const keys = [bearerToken, headers["x-api-key"]].filter((key) => typeof key === "string");
  for (const key of keys) {
    if (isSameSecret(key, rootKey)) return ROOT_CALLER;
    const caller = await (key.startsWith(SESSION_TOKEN_PREFIX)
      ? findTokenCaller(store, key, rootKey)
      : findKeyCaller(store, key));
    if (caller) return caller;
  }
  if (keys.some((key) => key.startsWith(SESSION_TOKEN_PREFIX))) {
    throw new ApiError("unauthenticated", "The session token has expired, or is not valid.");
  }
  const message =
    keys.length > 0 ? "The API key is not valid." : "Send an API key, as Authorization: Bearer or x-api-key.";
  throw new ApiError("unauthenticated", message);
}

/** Throws `forbidden` unless the caller's role, and the grant of its session token, satisfy `access`. */
export function authorizeCaller(caller: Caller, access: RouteAccess): void {
  const { grant } = caller;
  if (grant && access !== "any_tool" && !grant.tools.some((tool) => tool === access)) {
    const isToolRoute = access !== "key" && access !== "admin" && access !== "operator";
    throw new ApiError(
      "forbidden",
      isToolRoute
        ? `This token was not granted the tool ${access}.`
        : "A session token is valid only for its session's process, file and MCP routes.",
    );
  }
  if (access === "admin" && caller.role !== "admin")
    throw new ApiError("forbidden", "This route requires an admin's key.");
  if (access === "operator" && !isOperator(caller))
    throw new ApiError("forbidden", "This route requires an operator's key.");
}
