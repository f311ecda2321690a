import { getOwnership } from "../../core/auth/access-control.ts";
import { ApiError, createIdempotencyConflictError } from "../../core/errors.ts";
import type { CreateSessionRequest } from "../../core/schemas/requests.ts";
import { createSession, findSessionByIdempotencyKey, type ResolvedSession } from "../../store/sessions/create.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";
import { parseIdempotencyKey } from "../http/idempotency.ts";
import type { RouteContext } from "../http/route.ts";
import { notifySessionWorkflow } from "./sessions.ts";

/**
 * Creates a session, or returns the one that the request's `Idempotency-Key` already created.
 *
 * The key is looked up before `resolveRequest` runs, so a retry succeeds even if the session's environment or files
 * have since been deleted. Routes that accept similar bodies pass different values of `keyPrefix`, so that their keys
 * cannot collide.
 */
export async function createSessionIdempotently(
  context: RouteContext,
  resolveRequest: () => Promise<{ request: CreateSessionRequest; resolved: ResolvedSession }>,
  keyPrefix = "",
): Promise<SessionRow> {
  const { store, caller } = context;
  const { key = null, hash = null } = parseIdempotencyKey(context) ?? {};
  const origin = {
    ...getOwnership(caller),
    key_id: caller.keyId,
    parent_id: null,
    idempotency_key: key && keyPrefix + key,
    request_hash: hash,
  };
  const insertSession = async () => {
    const { request, resolved } = await resolveRequest();
    return createSession(store, origin, request, resolved, caller.maxSessions);
  };
  // The insert returns undefined if a concurrent request with the same key committed first.
  const session =
    (key ? await findSessionByIdempotencyKey(store, origin) : undefined) ??
    (await insertSession()) ??
    (await findSessionByIdempotencyKey(store, origin));
  if (session?.request_hash !== origin.request_hash) throw createIdempotencyConflictError();
  notifySessionWorkflow(context, session);
  return session;
}

/**
 * Returns a rejection handler for reading a session that was just created. It throws `outcome_unknown`, because a
 * client would retry a 503 and create a second session.
 */
export const createReadBackErrorHandler = (context: RouteContext, session: SessionRow) => (err: unknown) => {
  context.log.error({ err, sessionId: session.id }, "could not read a new session");
  throw new ApiError("outcome_unknown", `${session.id} was created, but could not be read back.`);
};
