/** Approvals to run an artifact with specific hosts and credentials, and the tickets that prove them. */

import { type Caller, getOwnership } from "../../core/auth/access-control.ts";
import type { ApprovalStatus } from "../../core/schemas/responses/artifacts.ts";
import { type ApprovalScope, approvalScopeFormat } from "../../core/stored/auth.ts";
import { computeKeyedHash, isSameSecret } from "../../platform/crypto.ts";
import { generateId } from "../../platform/ids.ts";
import { type PageRequest, type RowPage, readPage } from "../database/pagination.ts";
import type { Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";
import { filterByAccess } from "./access-filter.ts";

export type ApprovalRow = Row<"approvals">;

const selectApprovals = (store: Store, caller: Caller) =>
  filterByAccess(caller, store.db.selectFrom("approvals").selectAll());

/** Returns the owner's approval for `scope`, whatever its status. Creates a pending one if there is none. */
export async function requestApproval(store: Store, caller: Caller, scope: ApprovalScope): Promise<ApprovalRow> {
  const scopeHash = computeKeyedHash(store.hashKey, [getOwnership(caller), scope]);
  await store.db
    .insertInto("approvals")
    .values({
      id: generateId("appr"),
      ...getOwnership(caller),
      scope: approvalScopeFormat.stringify(scope),
      scope_hash: scopeHash,
      status: "pending",
      created_at: Date.now(),
    })
    .onConflict((conflict) => conflict.column("scope_hash").doNothing())
    .execute();
  return selectApprovals(store, caller).where("scope_hash", "=", scopeHash).executeTakeFirstOrThrow();
}

export function findApproval(store: Store, caller: Caller, id: string): Promise<ApprovalRow | undefined> {
  return selectApprovals(store, caller).where("id", "=", id).executeTakeFirst();
}

export function listApprovals(
  store: Store,
  caller: Caller,
  status: ApprovalStatus | undefined,
  page: PageRequest,
): Promise<RowPage<ApprovalRow>> {
  const query = selectApprovals(store, caller);
  return readPage(status ? query.where("status", "=", status) : query, page);
}

/** Sets an approval's status. Repeating the current status changes nothing, so issued tickets remain valid. */
export async function decideApproval(
  store: Store,
  id: string,
  status: ApprovalStatus,
  decidedBy: string,
): Promise<void> {
  await store.db
    .updateTable("approvals")
    .set({ status, decided_by: decidedBy, decided_at: Date.now() })
    .where("id", "=", id)
    .where("status", "!=", status)
    .execute();
}

/**
 * Returns a ticket of the form `approvalId.expiresAt.signature`. Tickets are not stored. The signature covers
 * `decided_at`, so a later decision invalidates the ticket.
 */
export function signApprovalTicket(
  store: Store,
  { id, scope_hash, decided_at }: ApprovalRow,
  expiresAt: number,
): string {
  const signature = computeKeyedHash(store.hashKey, ["ticket", id, scope_hash, decided_at, expiresAt]);
  return `${id}.${expiresAt}.${signature}`;
}

/**
 * Returns a ticket's approval and expiry time, or undefined if the signature is invalid or `caller` cannot access the
 * approval. It does not check whether the ticket has expired.
 */
export async function verifyApprovalTicket(store: Store, caller: Caller, ticket: string) {
  const [id = "", expiresAtText] = ticket.split(".");
  const approval = await findApproval(store, caller, id);
  const expiresAt = Number(expiresAtText);
  const isValid =
    approval?.status === "approved" && isSameSecret(ticket, signApprovalTicket(store, approval, expiresAt));
  return isValid ? { approval, expiresAt } : undefined;
}
