/** Converts stored records to the responses of the OpenAI dialect. */

import type { Phase } from "../../core/session/phases.ts";
import { metadataFormat } from "../../core/stored/common.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import { agentReferenceFormat, sessionErrorFormat } from "../../core/stored/session.ts";
import type { RowPage } from "../../store/database/pagination.ts";
import type { EnvironmentRecord } from "../../store/resources/environments.ts";
import type { FileRow } from "../../store/resources/files.ts";
import type { OpenAISessionRecord } from "../../store/sessions/openai-sessions.ts";
import { serializeOpenAiConfig } from "./config-translation.ts";
import type {
  OpenAiEnvironment,
  OpenAiEnvironmentFile,
  OpenAiFile,
  OpenAiList,
  OpenAiSession,
  OpenAiTemplate,
} from "./response-schemas.ts";

const toUnixSeconds = (epochMs: number) => Math.floor(epochMs / 1000);

const EMPTY_CAPABILITIES = { skills: [], plugins: [], capability_directories: [] };

export function serializeOpenAiList<Row, Item extends { id: string }>(
  { rows, next }: RowPage<Row>,
  serializeRow: (row: Row) => Item,
): OpenAiList<Item> {
  const data = rows.map(serializeRow);
  return {
    object: "list",
    data,
    has_more: next !== null,
    first_id: data[0]?.id ?? null,
    last_id: data.at(-1)?.id ?? null,
  };
}

export function serializeOpenAiTemplate({
  id,
  name,
  config,
  created_at,
  updated_at,
}: EnvironmentRecord): OpenAiTemplate {
  return {
    id,
    object: "agent.environment.template",
    name: name || null,
    ...serializeOpenAiConfig(config),
    ...EMPTY_CAPABILITIES,
    created_at: toUnixSeconds(created_at),
    updated_at: toUnixSeconds(updated_at),
  };
}

export function serializeOpenAiFile({
  id,
  filename,
  size_bytes,
  purpose,
  created_at,
  expires_at,
}: FileRow): OpenAiFile {
  return {
    id,
    object: "file",
    filename,
    bytes: size_bytes,
    purpose,
    status: "processed",
    created_at: toUnixSeconds(created_at),
    ...(expires_at ? { expires_at: toUnixSeconds(expires_at) } : {}),
  };
}

const ENVIRONMENT_STATUS_BY_PHASE: Record<Phase, OpenAiEnvironment["status"]> = {
  queued: "pending",
  initializing: "pending",
  uncertain: "pending",
  ready: "ready",
  failed: "failed",
  terminated: "expired",
};

/** A failed session is terminated after an hour, and must still be reported as failed. */
const hasFailed = ({ session }: OpenAISessionRecord) =>
  session.phase === "failed" || session.termination_reason === "failed";

const serializeMountedFiles = ({ session, environment }: OpenAISessionRecord) =>
  environment.files.map((file, index) => ({ id: `${session.id.replace("sesn", "sesfile")}_${index}`, ...file }));

export function serializeOpenAiEnvironment(record: OpenAISessionRecord): OpenAiEnvironment {
  const status = hasFailed(record) ? "failed" : ENVIRONMENT_STATUS_BY_PHASE[record.session.phase];
  return {
    id: record.session.id,
    object: "agent.environment",
    type: "openai_hosted",
    status: status === "ready" && record.agent ? "connected" : status,
    files: serializeMountedFiles(record),
    skills: [],
    plugins: [],
  };
}

export function serializeOpenAiSession(record: OpenAISessionRecord): OpenAiSession {
  const { session, environment, agent } = record;
  const { id, error, idle_timeout_ms } = session;
  const { network } = serializeOpenAiConfig({ networking: networkingFormat.parse(session.networking) });
  return {
    id,
    object: "agent.session",
    status: hasFailed(record) ? "failed" : "idle",
    error: error && sessionErrorFormat.parse(error).message,
    environment: {
      id,
      type: "openai_hosted",
      ...environment,
      files: serializeMountedFiles(record),
      network,
      ...EMPTY_CAPABILITIES,
    },
    agent: {
      id: agentReferenceFormat.parse(session.agent).id,
      model: agent?.model ?? "none",
      name: agent?.name ?? null,
      instructions: agent?.instructions ?? null,
      multi_agent: { enabled: false, max_concurrent_subagents: null },
      reasoning: { effort: null, summary: null },
      service_tier: "auto",
      text: { format: { type: "text" }, verbosity: "medium" },
      tools: [],
    },
    metadata: metadataFormat.parse(session.metadata),
    created_at: toUnixSeconds(session.created_at),
    last_active_at: toUnixSeconds(session.last_active_at),
    expires_after: idle_timeout_ms ? { anchor: "last_active_at", minutes: idle_timeout_ms / 60_000 } : null,
    vault_ids: [],
    required_actions: [],
    usage: null,
    spend_control: { limit: null, consumed: null },
  };
}

export function serializeOpenAiEnvironmentFile(
  environment_id: string,
  { path, size_bytes }: { path: string; size_bytes: number },
): OpenAiEnvironmentFile {
  return { object: "agent.environment.file", environment_id, path, size_bytes };
}
