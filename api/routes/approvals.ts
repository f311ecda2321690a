import { approveArtifactSchema } from "../../core/schemas/artifacts.ts";
import {
  approvalResponseSchema,
  approvalStatusSchema,
  approvalWithTicketResponseSchema,
} from "../../core/schemas/responses/artifacts.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { type ApprovalRow, decideApproval, findApproval, listApprovals } from "../../store/auth/approvals.ts";
import { requireFound } from "../http/assertions.ts";
import { paginationParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializeApproval } from "../serializers/artifacts.ts";
import { serializePage } from "../serializers/common.ts";
import { issueApprovalTicket } from "../services/approvals.ts";

const requireApproval = async ({ store, caller, id }: RouteContext) =>
  requireFound(await findApproval(store, caller, id), "approval", id);

/** Records the caller's decision, and returns the updated approval. */
async function recordDecision(context: RouteContext, status: "approved" | "denied"): Promise<ApprovalRow> {
  const { id } = await requireApproval(context);
  await decideApproval(context.store, id, status, context.caller.owner);
  return requireApproval(context);
}

export const approvalRoutes = [
  defineRoute({
    method: "GET",
    path: "approvals",
    summary: "List approvals",
    query: { ...paginationParams, status: approvalStatusSchema.optional() },
    response: createPageSchema(approvalResponseSchema),
    handler: async ({ store, caller, query }) =>
      serializePage(await listApprovals(store, caller, query.status, query), serializeApproval),
  }),
  defineRoute({
    method: "GET",
    path: "approvals/:id",
    summary: "Get an approval",
    response: approvalResponseSchema,
    handler: async (context) => serializeApproval(await requireApproval(context)),
  }),
  defineRoute({
    method: "POST",
    path: "approvals/:id/approve",
    summary: "Grant an approval, and get a ticket",
    body: approveArtifactSchema,
    response: approvalWithTicketResponseSchema,
    async handler(context) {
      const approval = await recordDecision(context, "approved");
      return {
        ...serializeApproval(approval),
        ...issueApprovalTicket(context.store, approval, context.body.ticket_ttl_seconds),
      };
    },
  }),
  defineRoute({
    method: "POST",
    path: "approvals/:id/deny",
    summary: "Deny an approval",
    response: approvalResponseSchema,
    handler: async (context) => serializeApproval(await recordDecision(context, "denied")),
  }),
];
