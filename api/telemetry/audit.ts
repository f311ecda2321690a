/** Records an audit entry for every request that modifies an object or accesses a sandbox. */
import type { FastifyRequest } from "fastify";
import type { Caller } from "../../core/auth/access-control.ts";
import { extractAuditDetails } from "../../core/auth/audit.ts";
import { generateId } from "../../platform/ids.ts";
import { getRequestContext } from "../../platform/telemetry/request-context.ts";
import type { AuditRecord } from "../../store/auth/audit.ts";
import { CALLER_DECORATOR } from "../http/auth.ts";
import { classifyRequestError } from "../http/errors.ts";
import { getPathParams } from "../http/path-params.ts";
import type { AuditWriter } from "./audit-writer.ts";

export const AUDIT_WRITER_DECORATOR = "auditWriter";

/** GET routes that access a sandbox or download a file. */
const AUDITED_READ_ROUTES = /\/(terminal|tunnel|content|:id\/files)$/;
/** `wait` modifies nothing, and the MCP server records each tool call separately. */
const UNAUDITED_WRITE_ROUTES = /\/(mcp|wait)$/;

export const isAuditedRoute = (method: string, routePath: string) =>
  method === "GET" || method === "HEAD" ? AUDITED_READ_ROUTES.test(routePath) : !UNAUDITED_WRITE_ROUTES.test(routePath);

export const getAuditWriter = (request: FastifyRequest) =>
  request.server.getDecorator<AuditWriter>(AUDIT_WRITER_DECORATOR);

/** Returns `value` if it has the form of an ID. Path parameters are untrusted input, so nothing else is recorded. */
export const parseObjectId = (value: unknown) =>
  typeof value === "string" && /^[\w.:-]{1,128}$/.test(value) ? value : undefined;

/**
 * Runs `operation` and records it as `action`, with the loggable fields of `input`. The entry is written concurrently
 * with `operation`, and this function does not return before that write has finished. The outcome is written in a
 * later batch.
 */
export async function withAuditEntry<Result>(
  request: FastifyRequest,
  action: string,
  input: unknown,
  operation: () => Promise<Result>,
): Promise<Result> {
  const writer = getAuditWriter(request);
  const requestContext = getRequestContext();
  const caller = request.getDecorator<Caller>(CALLER_DECORATOR);
  const { id, childId } = getPathParams(request);
  const record: AuditRecord = {
    id: generateId("aud"),
    tenant: caller.tenant,
    actor: caller.owner,
    key_id: caller.keyId,
    via: caller.grant ? "token" : "key",
    action,
    // A getter, because a create request that waits for `ready` has a session ID long before it has an outcome.
    get session_id() {
      return requestContext.sessionId ?? null;
    },
    object_id: parseObjectId(childId ?? id) ?? null,
    request_id: request.id,
    outcome: "started",
    exit_code: null,
    details: extractAuditDetails(input),
    created_at: Date.now(),
  };
  writer.enqueue(record);
  const initialWrite = writer.flush();
  try {
    const result = await operation();
    const { id: resultId, exit_code: exitCode } = (result ?? {}) as { id?: unknown; exit_code?: unknown };
    record.object_id = parseObjectId(resultId) ?? record.object_id;
    if (record.object_id?.startsWith("sesn_")) requestContext.sessionId ??= record.object_id;
    if (typeof exitCode === "number") record.exit_code = exitCode | 0;
    record.outcome = "succeeded";
    return result;
  } catch (error) {
    record.outcome = classifyRequestError(error, request)?.code ?? "internal_error";
    throw error;
  } finally {
    writer.enqueue(record);
    await initialWrite;
  }
}
