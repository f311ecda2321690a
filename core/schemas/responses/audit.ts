import { z } from "zod";
import { createIdentityFields, timestampSchema } from "./common.ts";
import { apiErrorCodeSchema } from "./errors.ts";

/** `started` means that the action is still running, or that its API process crashed before it finished. */
export const auditOutcomeSchema = z.enum(["started", "succeeded", ...apiErrorCodeSchema.options]);

export type AuditOutcome = z.output<typeof auditOutcomeSchema>;

/** Null stands for a number in the request that is outside the range of a double, such as 1e999. */
const scalarSchema = z.union([z.string(), z.number(), z.boolean(), z.null()]);

export const auditEntryResponseSchema = z
  .strictObject({
    ...createIdentityFields("audit_entry"),
    actor: z.string().describe("The owner of the key. A session token acts as the key that issued it."),
    key_id: z.string(),
    via: z.enum(["key", "token"]),
    action: z.string().describe("A method and a route, such as POST /v1/sessions/:id/exec, or MCP and a tool name"),
    session_id: z.string().nullable(),
    object_id: z.string().nullable().describe("The object that was created, or else the object in the path"),
    request_id: z.string(),
    outcome: auditOutcomeSchema.describe("started, succeeded, or an error code"),
    exit_code: z.int().nullable(),
    details: z.record(z.string(), z.union([scalarSchema, z.array(scalarSchema)])),
    created_at: timestampSchema,
  })
  .meta({ id: "AuditEntry" });

export type AuditEntry = z.output<typeof auditEntryResponseSchema>;
export type AuditDetails = AuditEntry["details"];
