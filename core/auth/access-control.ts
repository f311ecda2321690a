/** Caller identities, object ownership and authorization checks. */

import type { callerFormat } from "../stored/auth.ts";
import type { StoredValue } from "../stored/format.ts";

/** The tenant whose admins are operators. Only operators can list hosts and create keys for other tenants. */
export const OPERATOR_TENANT = "default";

export type Role = Caller["role"];

/** The authenticated identity of a request. */
export type Caller = StoredValue<typeof callerFormat>;

/** The session, tools and credentials to which a session token is restricted. */
export type SessionTokenGrant = NonNullable<Caller["grant"]>;

/** The columns that record who owns an object. */
export interface Ownership {
  tenant: string;
  created_by: string;
}

/** The identity of requests that authenticate with `BERTH_API_KEY`. */
export const ROOT_CALLER: Caller = {
  keyId: "root",
  tenant: OPERATOR_TENANT,
  owner: "admin",
  role: "admin",
  maxSessions: null,
};

/** Returns true for an admin of `OPERATOR_TENANT`. */
export const isOperator = ({ tenant, role }: Caller) => tenant === OPERATOR_TENANT && role === "admin";

/** Returns true if `object` is in the caller's tenant, and the caller is its owner or an admin. */
export function canAccess(caller: Caller, object: Ownership): boolean {
  return object.tenant === caller.tenant && (caller.role === "admin" || object.created_by === caller.owner);
}

/** An entry of `BERTH_ALLOWED_HOST_DIRS`: a host directory whose contents `tenant` may mount. */
export interface AllowedHostDirectory {
  tenant: string;
  path: string;
}

/** Returns the paths of the `directories` that `tenant` may mount. */
export function listAllowedHostDirectories(tenant: string, directories: readonly AllowedHostDirectory[]): string[] {
  return directories.filter((directory) => directory.tenant === tenant).map(({ path }) => path);
}

/** Returns the ownership columns for an object that the caller creates. */
export const getOwnership = ({ tenant, owner }: Caller): Ownership => ({ tenant, created_by: owner });

/**
 * Returns the key under which a request is rate-limited. Session tokens are limited per session, so that an agent
 * cannot exhaust the quota of the API key that issued its token.
 */
export const getRateLimitKey = ({ grant, keyId }: Caller) => grant?.sessionId ?? keyId;
