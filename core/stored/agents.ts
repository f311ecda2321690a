/** The stored format of an agent's definition: the output of the request schema, without its limits and transforms. */
import { z } from "zod";
import type { AgentDefinition } from "../schemas/agents.ts";
import { metadataFormat } from "./common.ts";
import { StoredFormat } from "./format.ts";

/** Tools, skills and MCP servers are the caller's own data, so they can have any other property. */
const opaqueListSchema = z.array(z.looseObject({ type: z.string() }));

const modelSchema = z.union([
  z.strictObject({ id: z.string() }),
  z.strictObject({
    id: z.string(),
    effort: z.union([z.string(), z.strictObject({ type: z.string() })]).nullish(),
    inference_geo: z.string().nullish(),
    speed: z.string().nullish(),
  }),
]);

/** `toZod` makes it a compile error to change the request schema's output type without changing this format. */
export const agentDefinitionFormat = new StoredFormat(
  "agent definition",
  z.toZod<AgentDefinition>()(
    z.strictObject({
      name: z.string(),
      model: modelSchema,
      description: z.string().nullish(),
      system: z.string().nullish(),
      tools: opaqueListSchema.nullish(),
      skills: opaqueListSchema.nullish(),
      mcp_servers: opaqueListSchema.nullish(),
      metadata: metadataFormat.schema.nullish(),
      multiagent: z.null().optional(),
      execution_identity: z.strictObject({ type: z.literal("service_account") }).nullish(),
    }),
  ),
);
