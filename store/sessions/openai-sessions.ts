/** Sessions that were created through the OpenAI dialect, with the properties that only that dialect returns. */
import type { Caller } from "../../core/auth/access-control.ts";
import { SupersededError } from "../../core/errors.ts";
import { DEFAULT } from "../../core/limits.ts";
import { getSessionDeadline } from "../../core/session/lifetime.ts";
import type { Metadata } from "../../core/stored/common.ts";
import {
  type OpenAIAgentInfo,
  type OpenAIEnvironmentInfo,
  openAiAgentInfoFormat,
  openAiEnvironmentInfoFormat,
} from "../../core/stored/openai.ts";
import { agentReferenceFormat } from "../../core/stored/session.ts";
import { type PageRequest, type RowPage, readFilteredPage } from "../database/pagination.ts";
import type { Store } from "../store.ts";
import { setSessionMetadata } from "./metadata.ts";
import { type SessionFilter, selectSessions } from "./queries.ts";
import { type SessionRow, type SessionTransaction, withSessionTransaction } from "./transaction.ts";

export interface OpenAISessionRecord {
  session: SessionRow;
  environment: OpenAIEnvironmentInfo;
  /** Null for an OpenAI environment to which no OpenAI session has been attached yet. */
  agent: OpenAIAgentInfo | null;
}

interface AgentAttachment {
  agentId: string;
  agentInfo: OpenAIAgentInfo;
  metadata: Metadata;
  idleTimeoutSeconds: number | null;
  /** Identifies the request by its Idempotency-Key and its body. Null if it has no Idempotency-Key. */
  hash: string | null;
}

/** Records a session's OpenAI properties, unless they have already been recorded. */
export async function recordOpenAISession(
  store: Store,
  sessionId: string,
  environment: OpenAIEnvironmentInfo,
  agent: OpenAIAgentInfo | null,
): Promise<void> {
  await store.db
    .insertInto("openai_sessions")
    .values({
      session_id: sessionId,
      environment: openAiEnvironmentInfoFormat.stringify(environment),
      agent: agent && openAiAgentInfoFormat.stringify(agent),
    })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** Returns the records in the order of `ids`. */
async function readOpenAISessions(store: Store, ids: string[]): Promise<OpenAISessionRecord[]> {
  const rows = await store.db
    .selectFrom("sessions")
    .innerJoin("openai_sessions", "session_id", "id")
    .selectAll("sessions")
    .select(["environment", "openai_sessions.agent as agentInfo"])
    .where("id", "in", ids)
    .execute();
  return rows
    .map(({ environment, agentInfo, ...session }) => ({
      session,
      environment: openAiEnvironmentInfoFormat.parse(environment),
      agent: agentInfo && openAiAgentInfoFormat.parse(agentInfo),
    }))
    .sort((a, b) => ids.indexOf(a.session.id) - ids.indexOf(b.session.id));
}

export const findOpenAISession = async (store: Store, id: string) => (await readOpenAISessions(store, [id])).at(0);

/** Lists all records if `kind` is `environments`, and only those with an agent if it is `sessions`. */
export async function listOpenAISessions(
  store: Store,
  caller: Caller,
  kind: "environments" | "sessions",
  request: SessionFilter & PageRequest,
): Promise<RowPage<OpenAISessionRecord>> {
  const query = (await selectSessions(store, caller, request)).where((eb) => {
    const openAiRow = eb.selectFrom("openai_sessions").select("session_id").whereRef("session_id", "=", "sessions.id");
    return eb.exists(kind === "sessions" ? openAiRow.where("openai_sessions.agent", "is not", null) : openAiRow);
  });
  const { rows, next } = await readFilteredPage(query, request);
  const ids = rows.map(({ id }) => id);
  return { rows: await readOpenAISessions(store, ids), next };
}

/**
 * Sets an idle timeout that starts now, or removes it if `timeoutSeconds` is null. It extends `expires_at` by the
 * timeout beyond the default TTL. Throws `SupersededError` if a deadline other than the idle timeout has already
 * passed.
 */
export async function setIdleTimeout(transaction: SessionTransaction, timeoutSeconds: number | null): Promise<void> {
  const { session } = transaction;
  const deadline = getSessionDeadline(session);
  if (deadline.at <= Date.now() && deadline.reason !== "idle") throw new SupersededError();
  const ttlSeconds = DEFAULT.ttlSeconds + (timeoutSeconds ?? 0);
  await transaction.updateSession({
    idle_timeout_ms: timeoutSeconds && timeoutSeconds * 1000,
    last_active_at: Date.now(),
    expires_at: Math.max(session.expires_at, session.created_at + ttlSeconds * 1000),
  });
  await transaction.notifyWorkflow();
}

/**
 * Attaches an agent and returns the updated `session`. If one is already attached, returns that attachment's `hash`.
 */
export function attachOpenAIAgent(
  store: Store,
  sessionId: string,
  attachment: AgentAttachment,
): Promise<{ session?: SessionRow; hash?: string | null }> {
  return withSessionTransaction(store, sessionId, async (transaction) => {
    const { db } = transaction;
    const existing = await db
      .selectFrom("openai_sessions")
      .selectAll()
      .where("session_id", "=", sessionId)
      .executeTakeFirstOrThrow();
    if (existing.agent) return { hash: existing.attach_hash };
    await db
      .updateTable("openai_sessions")
      .set({ agent: openAiAgentInfoFormat.stringify(attachment.agentInfo), attach_hash: attachment.hash })
      .where("session_id", "=", sessionId)
      .execute();
    await transaction.updateSession({ agent: agentReferenceFormat.stringify({ id: attachment.agentId, version: 1 }) });
    await setSessionMetadata(transaction, attachment.metadata);
    await setIdleTimeout(transaction, attachment.idleTimeoutSeconds);
    return { session: transaction.session };
  });
}
