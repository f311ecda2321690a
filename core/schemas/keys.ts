/** Request schemas for API keys. */
import { z } from "zod";
import { createLineSchema } from "./fields.ts";

export const tenantNameSchema = z
  .string()
  .regex(/^[a-z0-9][a-z0-9_-]{0,62}$/, "must be up to 63 lower-case letters, digits, - and _");

export const createKeySchema = z.strictObject({
  tenant: tenantNameSchema.nullish(),
  owner: createLineSchema(256),
  role: z.enum(["admin", "user"]).default("user"),
  max_sessions: z.int().min(0).max(1_000_000).nullish(),
});

export type CreateKeyRequest = z.output<typeof createKeySchema>;
export type CreateKeyInput = z.input<typeof createKeySchema>;
