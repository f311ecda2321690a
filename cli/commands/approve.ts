import type { Approval } from "../../core/schemas/responses/artifacts.ts";
import { createApiClient } from "../connect.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";

function formatApproval(approval: Approval & { ticket?: string | null }): string {
  const { id, status, created_by, digest, hosts, credential_env, ticket } = approval;
  const credentials = credential_env.map(({ credential_id, env_var }) => `${credential_id} as ${env_var}`);
  return [
    `${id} is ${status}, requested by ${created_by}`,
    `  Artifact:     ${digest}`,
    `  Hosts:        ${hosts.join(", ") || "none"}`,
    `  Credentials:  ${credentials.join(", ") || "none"}`,
    ...(ticket ? [`  Ticket:       ${ticket}`] : []),
  ].join("\n");
}

/** `berth approve`: approves or denies `approvalId`. Without an ID, lists the pending approvals. */
export async function decideApprovalCommand(
  approvalId: string | undefined,
  { json, deny }: JsonOption & { deny?: boolean },
): Promise<void> {
  const berth = createApiClient();
  if (approvalId) {
    const approval = await berth.decideApproval(approvalId, deny ? "deny" : "approve");
    return json ? printJson(approval) : printLine(formatApproval(approval));
  }
  const pendingApprovals = await Array.fromAsync(berth.listPendingApprovals());
  if (json) printJson(pendingApprovals);
  else printLine(pendingApprovals.map(formatApproval).join("\n") || "There are no pending approvals.");
}
