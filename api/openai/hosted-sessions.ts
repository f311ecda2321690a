/** An OpenAI session is a hosted environment with an agent attached. */

import { ApiError, createIdempotencyConflictError, createValidationError } from "../../core/errors.ts";
import { DEFAULT } from "../../core/limits.ts";
import type { OpenAIAgentInfo } from "../../core/stored/openai.ts";
import { computeKeyedHash } from "../../platform/crypto.ts";
import { setSessionMetadata } from "../../store/sessions/metadata.ts";
import { attachOpenAIAgent, type OpenAISessionRecord, setIdleTimeout } from "../../store/sessions/openai-sessions.ts";
import { withSessionTransaction } from "../../store/sessions/transaction.ts";
import { requireFound } from "../http/assertions.ts";
import { parseIdempotencyKey } from "../http/idempotency.ts";
import type { RouteContext } from "../http/route.ts";
import { notifySessionWorkflow } from "../services/sessions.ts";
import { createHostedEnvironment, findAccessibleRecord, requireHostedEnvironment } from "./hosted-environments.ts";
import type { CreateHostedSessionRequest, UpdateHostedSessionRequest } from "./request-schemas.ts";

const ENVIRONMENT_ID_FIELD = "environment.environment_id";

/**
 * Returns the caller's session in the path, or throws a 404 error. Deleting an OpenAI session archives the native one.
 * The session is then not found, but its environment is still readable, with the status `expired`.
 */
export async function requireHostedSession(context: RouteContext): Promise<OpenAISessionRecord> {
  const record = await findAccessibleRecord(context, context.id);
  const hasSession = record?.agent && !record.session.archived_at;
  return requireFound(hasSession ? record : undefined, "session", context.id);
}

const getIdleTimeoutSeconds = ({ expires_after }: Pick<UpdateHostedSessionRequest, "expires_after">) =>
  expires_after ? expires_after.minutes * 60 : null;

const getAgentId = (request: CreateHostedSessionRequest) => request.agent_id ?? request.agent?.id;

function buildAgentInfo({ agent }: CreateHostedSessionRequest): OpenAIAgentInfo {
  return { model: agent?.model ?? null, name: agent?.name ?? null, instructions: agent?.instructions ?? null };
}

/** Attaches a session to an existing environment. A retry with the same Idempotency-Key and body succeeds. */
async function attachSession(
  context: RouteContext,
  environmentId: string,
  request: CreateHostedSessionRequest,
): Promise<OpenAISessionRecord> {
  const { session } = await requireHostedEnvironment(context, environmentId);
  if (session.phase === "failed") throw createValidationError(ENVIRONMENT_ID_FIELD, "has failed");
  const idempotency = parseIdempotencyKey(context);
  const keyHash = idempotency && computeKeyedHash(context.store.hashKey, idempotency.key);
  // Stored in `openai_sessions.attach_hash` as `KEY_HASH:REQUEST_HASH`.
  const hash = idempotency && `${keyHash}:${idempotency.hash}`;
  const result = await attachOpenAIAgent(context.store, session.id, {
    agentId: getAgentId(request) ?? "none",
    agentInfo: buildAgentInfo(request),
    metadata: request.metadata ?? {},
    idleTimeoutSeconds: getIdleTimeoutSeconds(request),
    hash,
  });
  if (result.session) notifySessionWorkflow(context, result.session);
  else if (!hash || result.hash !== hash) {
    if (keyHash && result.hash?.startsWith(`${keyHash}:`)) throw createIdempotencyConflictError();
    const message = `${ENVIRONMENT_ID_FIELD}: already has a session, and an environment can have only one`;
    throw new ApiError("already_attached", message, ENVIRONMENT_ID_FIELD);
  }
  return requireHostedEnvironment(context, session.id);
}

/** Creates a session in the environment that the request names, or else in a new one. */
export function createHostedSession(
  context: RouteContext,
  request: CreateHostedSessionRequest,
): Promise<OpenAISessionRecord> {
  const { environment, metadata } = request;
  if (environment.environment_id) return attachSession(context, environment.environment_id, request);
  const idleTimeoutSeconds = getIdleTimeoutSeconds(request);
  const sessionFields = {
    agent: getAgentId(request),
    metadata,
    idle_timeout_seconds: idleTimeoutSeconds,
    ttl_seconds: DEFAULT.ttlSeconds + (idleTimeoutSeconds ?? 0),
  };
  return createHostedEnvironment(context, environment, sessionFields, buildAgentInfo(request));
}

/** Replaces the metadata and the idle timeout of the session in the path, each only if `request` includes it. */
export async function updateHostedSession(
  context: RouteContext,
  request: UpdateHostedSessionRequest,
): Promise<OpenAISessionRecord> {
  const { session } = await requireHostedSession(context);
  const updatedSession = await withSessionTransaction(context.store, session.id, async (transaction) => {
    if (request.metadata !== undefined) await setSessionMetadata(transaction, request.metadata ?? {});
    if (request.expires_after !== undefined) await setIdleTimeout(transaction, getIdleTimeoutSeconds(request));
    return transaction.session;
  });
  if (request.expires_after !== undefined) notifySessionWorkflow(context, updatedSession);
  return requireHostedSession(context);
}
