/** Stored formats of session tokens, approvals and the audit log. */
import { z } from "zod";
import { TOOL_NAMES } from "../schemas/processes.ts";
import { stringListSchema } from "./common.ts";
import { StoredFormat, type StoredValue } from "./format.ts";

/** The identity of the API key that authenticated a request. It is stored with each session token. */
export const callerFormat = new StoredFormat(
  "caller",
  z.strictObject({
    keyId: z.string(),
    tenant: z.string(),
    owner: z.string(),
    role: z.enum(["admin", "user"]),
    maxSessions: z.number().nullable(),
    /** Set for a session token, which acts as the key that issued it, restricted to this grant. */
    grant: z
      .strictObject({ sessionId: z.string(), tools: z.array(z.enum(TOOL_NAMES)), credentialIds: stringListSchema })
      .optional(),
  }),
);

export const approvalScopeFormat = new StoredFormat(
  "approval scope",
  z.strictObject({
    digest: z.string(),
    hosts: stringListSchema,
    credential_env: z.array(z.strictObject({ credential_id: z.string(), env_var: z.string() })),
  }),
);

/** What an approval covers: an artifact's digest, with hosts and credentials. It is an input of `scope_hash`. */
export type ApprovalScope = StoredValue<typeof approvalScopeFormat>;

/** Details come from unvalidated requests. A number such as 1e999 parses as Infinity, which JSON stores as null. */
const auditScalarSchema = z.union([z.string(), z.number(), z.boolean(), z.literal([Infinity, -Infinity, null])]);

export const auditDetailsFormat = new StoredFormat(
  "audit details",
  z.record(z.string(), z.union([auditScalarSchema, z.array(auditScalarSchema)])),
);

/** The installation's key for `computeKeyedHash`. */
export const hashKeyFormat = new StoredFormat("hash key", z.string());
