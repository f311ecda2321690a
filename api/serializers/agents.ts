import type { AgentDefinition } from "../../core/schemas/agents.ts";
import type { AgentResponse, AgentVersionResponse } from "../../core/schemas/responses/agents.ts";
import type { AgentRecord } from "../../store/resources/agents.ts";
import { serializeArchivableTimestamps } from "./common.ts";

export function serializeAgentVersion(
  { id, version }: { id: string; version: number },
  definition: AgentDefinition,
): AgentVersionResponse {
  return {
    id,
    type: "agent",
    version,
    name: definition.name,
    description: definition.description || null,
    model: definition.model,
    system: definition.system || null,
    tools: definition.tools ?? [],
    skills: definition.skills ?? [],
    mcp_servers: definition.mcp_servers ?? [],
    multiagent: null,
    execution_identity: { type: "service_account" },
  };
}

export function serializeAgent(agent: AgentRecord): AgentResponse {
  return {
    ...serializeAgentVersion(agent, agent.definition),
    metadata: agent.definition.metadata ?? {},
    ...serializeArchivableTimestamps(agent),
  };
}
