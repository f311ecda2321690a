import { z } from "zod";
import { archivableTimestampFields, createIdentityFields, stringMapSchema } from "./common.ts";

/** Tools, skills and MCP servers are returned as the caller sent them. */
const passThroughListSchema = z.array(z.looseObject({ type: z.string() }));

/** One version of an agent, as a session embeds it. */
export const agentVersionResponseSchema = z.strictObject({
  ...createIdentityFields("agent"),
  version: z.int(),
  name: z.string(),
  description: z.string().nullable(),
  model: z.looseObject({ id: z.string() }),
  system: z.string().nullable(),
  tools: passThroughListSchema,
  skills: passThroughListSchema,
  mcp_servers: passThroughListSchema,
  multiagent: z.null(),
  execution_identity: z.strictObject({ type: z.literal("service_account") }),
});

export type AgentVersionResponse = z.output<typeof agentVersionResponseSchema>;

export const agentResponseSchema = agentVersionResponseSchema
  .extend({ metadata: stringMapSchema, ...archivableTimestampFields })
  .meta({ id: "Agent" });

export type AgentResponse = z.output<typeof agentResponseSchema>;
