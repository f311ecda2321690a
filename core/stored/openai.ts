/** Stored formats of the session properties that only the OpenAI dialect returns. */
import { z } from "zod";
import { stringListSchema } from "./common.ts";
import { StoredFormat, type StoredValue } from "./format.ts";

const fileBaseSchema = z.strictObject({ path: z.string(), size_bytes: z.number() });

export const openAiEnvironmentInfoFormat = new StoredFormat(
  "OpenAI environment info",
  z.strictObject({
    packages: z.strictObject({ system: stringListSchema, python: stringListSchema, npm: stringListSchema }),
    files: z.array(
      z.discriminatedUnion("type", [
        fileBaseSchema.extend({ type: z.literal("inline") }),
        fileBaseSchema.extend({ type: z.literal("file_id"), file_id: z.string() }),
      ]),
    ),
    container_size: z.enum(["small", "medium", "large"]).nullable(),
  }),
);

/** How a sandbox was set up, in the terms of OpenAI's API. */
export type OpenAIEnvironmentInfo = StoredValue<typeof openAiEnvironmentInfoFormat>;

export const openAiAgentInfoFormat = new StoredFormat(
  "OpenAI agent info",
  z.strictObject({ model: z.string().nullable(), name: z.string().nullable(), instructions: z.string().nullable() }),
);

/** The caller's description of its agent. Berth returns it and does not act on it. */
export type OpenAIAgentInfo = StoredValue<typeof openAiAgentInfoFormat>;
