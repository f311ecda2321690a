import type { AuditEntry } from "../../core/schemas/responses/audit.ts";
import { formatTimestamp } from "../../core/timestamps.ts";
import type { AuditRecord } from "../../store/auth/audit.ts";

export function serializeAuditEntry({ id, tenant: _tenant, created_at, ...fields }: AuditRecord): AuditEntry {
  return { id, type: "audit_entry", ...fields, created_at: formatTimestamp(created_at) };
}
