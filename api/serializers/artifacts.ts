import type { Approval, ArtifactResponse } from "../../core/schemas/responses/artifacts.ts";
import { approvalScopeFormat } from "../../core/stored/auth.ts";
import { artifactFilesFormat } from "../../core/stored/files.ts";
import { hostListFormat } from "../../core/stored/network.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../core/timestamps.ts";
import type { ApprovalRow } from "../../store/auth/approvals.ts";
import type { ArtifactRow } from "../../store/resources/artifacts.ts";

export function serializeArtifact(artifact: ArtifactRow): ArtifactResponse {
  return {
    id: artifact.id,
    type: "artifact",
    digest: artifact.digest,
    hosts: hostListFormat.parse(artifact.hosts),
    file_count: Object.keys(artifactFilesFormat.parse(artifact.files)).length,
    size_bytes: artifact.size_bytes,
    created_by: artifact.created_by,
    created_at: formatTimestamp(artifact.created_at),
  };
}

export function serializeApproval(approval: ApprovalRow): Approval {
  return {
    id: approval.id,
    type: "approval",
    status: approval.status,
    ...approvalScopeFormat.parse(approval.scope),
    created_by: approval.created_by,
    created_at: formatTimestamp(approval.created_at),
    decided_by: approval.decided_by,
    decided_at: formatOptionalTimestamp(approval.decided_at),
  };
}
