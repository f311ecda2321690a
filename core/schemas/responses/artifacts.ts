/** Artifacts, and the approvals that let an artifact's run use hosts and credentials. */
import { z } from "zod";
import { createIdentityFields, timestampSchema } from "./common.ts";

export const artifactResponseSchema = z
  .strictObject({
    ...createIdentityFields("artifact"),
    digest: z.string(),
    hosts: z.array(z.string()).describe("The hosts that appear in the artifact's source files"),
    file_count: z.int(),
    size_bytes: z.int(),
    created_by: z.string(),
    created_at: timestampSchema,
  })
  .meta({ id: "Artifact" });

export type ArtifactResponse = z.output<typeof artifactResponseSchema>;

export const artifactDeletedResponseSchema = z.strictObject(createIdentityFields("artifact_deleted"));

export const approvalStatusSchema = z.enum(["pending", "approved", "denied"]);

export type ApprovalStatus = z.output<typeof approvalStatusSchema>;

const approvalScopeFields = {
  digest: z.string(),
  hosts: z.array(z.string()),
  credential_env: z.array(z.strictObject({ credential_id: z.string(), env_var: z.string() })),
};

export const approvalResponseSchema = z
  .strictObject({
    ...createIdentityFields("approval"),
    status: approvalStatusSchema,
    ...approvalScopeFields,
    created_by: z.string(),
    created_at: timestampSchema,
    decided_by: z.string().nullable(),
    decided_at: timestampSchema.nullable(),
  })
  .meta({ id: "Approval" });

export type Approval = z.output<typeof approvalResponseSchema>;

const approvalTicketSchema = z.strictObject({
  ticket: z.string().nullable().describe("Null unless there is an approval and its status is approved"),
  ticket_expires_at: timestampSchema.nullable(),
});

export type ApprovalTicketResponse = z.output<typeof approvalTicketSchema>;

export const approvalWithTicketResponseSchema = approvalResponseSchema.extend(approvalTicketSchema.shape);

export const preparationResponseSchema = z
  .strictObject({
    type: z.literal("preparation"),
    artifact_id: z.string(),
    ...approvalScopeFields,
    status: approvalStatusSchema,
    approval: approvalResponseSchema.nullable().describe("Null if the run needs no hosts and no credentials"),
    ...approvalTicketSchema.shape,
  })
  .meta({ id: "Preparation" });
