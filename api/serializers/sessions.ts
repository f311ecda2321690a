import type { SessionResourceResponse } from "../../core/schemas/responses/resources.ts";
import type { Session } from "../../core/schemas/responses/sessions.ts";
import { getSessionDeadline } from "../../core/session/lifetime.ts";
import { STATUS_BY_PHASE } from "../../core/session/phases.ts";
import { metadataFormat } from "../../core/stored/common.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import { agentReferenceFormat, cacheReportFormat, sessionErrorFormat } from "../../core/stored/session.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../core/timestamps.ts";
import type { SessionWorkflowClient } from "../../platform/temporal/session-workflow-client.ts";
import type { SessionRecord } from "../../store/sessions/queries.ts";
import type { SessionResource } from "../../store/sessions/session-resources.ts";
import { toStepResponse } from "../../store/sessions/steps.ts";
import { serializeAgentVersion } from "./agents.ts";

export function serializeSessionResource(resource: SessionResource): SessionResourceResponse {
  const { index: _index, created_at, updated_at, ...fields } = resource;
  return { ...fields, created_at: formatTimestamp(created_at), updated_at: formatTimestamp(updated_at) };
}

export function serializeSession(
  { session, steps, resources, sandbox, agent }: SessionRecord,
  workflows: SessionWorkflowClient,
): Session {
  const { id, phase, error } = session;
  const agentReference = agentReferenceFormat.parse(session.agent);
  // A session's agent may be a plain label, which has no stored definition.
  const agentDefinition = agent?.definition ?? { name: agentReference.id, model: { id: "none" } };
  return {
    id,
    type: "session",
    phase,
    status: STATUS_BY_PHASE[phase],
    error: error && sessionErrorFormat.parse(error),
    queued_reason: session.queued_reason,
    termination_reason: session.termination_reason,
    title: session.title,
    metadata: metadataFormat.parse(session.metadata),
    environment_id: session.environment_id,
    steps: steps.map(toStepResponse),
    resources: resources.map(serializeSessionResource),
    sandbox: sandbox
      ? {
          id: sandbox.container_id,
          host: sandbox.host_id,
          image_digest: sandbox.image_digest,
          warm: sandbox.warm === 1,
        }
      : null,
    cache: session.cache && cacheReportFormat.parse(session.cache),
    networking: networkingFormat.parse(session.networking),
    workflow_url: workflows.getWorkflowUrl(id),
    created_by: session.created_by,
    created_at: formatTimestamp(session.created_at),
    updated_at: formatTimestamp(session.updated_at),
    ready_at: formatOptionalTimestamp(session.ready_at),
    expires_at: formatTimestamp(session.ended_at ?? getSessionDeadline(session).at),
    ended_at: formatOptionalTimestamp(session.ended_at),
    archived_at: formatOptionalTimestamp(session.archived_at),
    agent: serializeAgentVersion(agentReference, agentDefinition),
    vault_ids: [],
    stats: {},
    usage: {},
    outcome_evaluations: [],
    budget: null,
    async_tools: { type: "disabled" },
  };
}
