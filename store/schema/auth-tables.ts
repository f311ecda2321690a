/** The tables of API keys, session tokens, approvals and the audit log. */

import type { Caller, Ownership, Role } from "../../core/auth/access-control.ts";
import type { ApprovalStatus } from "../../core/schemas/responses/artifacts.ts";
import type { AuditOutcome } from "../../core/schemas/responses/audit.ts";
import type { ApprovalScope, auditDetailsFormat } from "../../core/stored/auth.ts";
import type { Json, StoredValue } from "../../core/stored/format.ts";
import type { Encrypted } from "./encrypted-field.ts";

interface KeysTable extends Ownership {
  id: string;
  owner: string;
  role: Role;
  max_sessions: number | null;
  hash: string;
  /** The last four characters of the key. */
  hint: string;
  created_at: number;
  revoked_at: number | null;
}

interface TokensTable {
  session_id: string;
  hash: string;
  /** A hash of `BERTH_API_KEY` at the time of issue. That key has no row to revoke, so a change is detected by this. */
  root_hash: string;
  caller: Json<Caller>;
  expires_at: number;
}

interface ApprovalsTable extends Ownership {
  id: string;
  scope: Json<ApprovalScope>;
  scope_hash: string;
  status: ApprovalStatus;
  created_at: number;
  decided_by: string | null;
  decided_at: number | null;
}

interface AuditTable {
  id: string;
  tenant: string;
  actor: string;
  key_id: string;
  via: "key" | "token";
  action: string;
  session_id: string | null;
  object_id: string | null;
  request_id: string;
  outcome: AuditOutcome;
  exit_code: number | null;
  details: Encrypted<StoredValue<typeof auditDetailsFormat>>;
  created_at: number;
}

export interface AuthTables {
  keys: KeysTable;
  tokens: TokensTable;
  approvals: ApprovalsTable;
  audit: AuditTable;
}
