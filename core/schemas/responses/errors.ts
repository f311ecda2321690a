/** The body of an error response, in each dialect. */
import { z } from "zod";
import { HTTP_STATUS_BY_ERROR_CODE } from "../../errors.ts";
import { createKeyEnumSchema } from "./common.ts";

export const apiErrorCodeSchema = createKeyEnumSchema(HTTP_STATUS_BY_ERROR_CODE);

export const errorResponseSchema = z
  .strictObject({
    type: z.literal("error"),
    error: z.strictObject({
      type: z.string(),
      message: z.string(),
      details: z.strictObject({ error_code: apiErrorCodeSchema, field: z.string().optional() }),
    }),
    request_id: z.string(),
  })
  .meta({ id: "Error" });

export const openAiErrorResponseSchema = z
  .strictObject({
    error: z.strictObject({ message: z.string(), type: z.string(), code: z.string(), param: z.string().nullable() }),
  })
  .meta({ id: "OpenAIError" });
