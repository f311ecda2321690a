import type { ApprovalTicketResponse } from "../../core/schemas/responses/artifacts.ts";
import { formatTimestamp } from "../../core/timestamps.ts";
import { type ApprovalRow, signApprovalTicket } from "../../store/auth/approvals.ts";
import type { Store } from "../../store/store.ts";

/** Returns a signed ticket that expires after `ttlSeconds`. Both fields are null unless `approval` is approved. */
export function issueApprovalTicket(
  store: Store,
  approval: ApprovalRow | undefined,
  ttlSeconds: number,
): ApprovalTicketResponse {
  if (approval?.status !== "approved") return { ticket: null, ticket_expires_at: null };
  const expiresAt = Date.now() + ttlSeconds * 1000;
  return { ticket: signApprovalTicket(store, approval, expiresAt), ticket_expires_at: formatTimestamp(expiresAt) };
}
