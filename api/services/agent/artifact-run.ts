import { isContainerCapability } from "../../../core/config/capabilities.ts";
import { ApiError, createValidationError } from "../../../core/errors.ts";
import { resolvePath } from "../../../core/exec/paths.ts";
import { DEFAULT, MAX } from "../../../core/limits.ts";
import {
  ARTIFACT_DIR,
  buildEntrypointCommand,
  planArtifactRun,
  RUNTIME_OPERATIONS,
} from "../../../core/plan/artifact-run.ts";
import type { RunArtifactRequest } from "../../../core/schemas/processes.ts";
import type { ExecResult } from "../../../core/schemas/responses/processes.ts";
import { type ApprovalScope, approvalScopeFormat } from "../../../core/stored/auth.ts";
import { artifactFilesFormat } from "../../../core/stored/files.ts";
import { verifyApprovalTicket } from "../../../store/auth/approvals.ts";
import { type ArtifactRow, findArtifact } from "../../../store/resources/artifacts.ts";
import { createSession } from "../../../store/sessions/create.ts";
import { findSession } from "../../../store/sessions/queries.ts";
import { readPlan, readSpec } from "../../../store/sessions/specs.ts";
import type { SessionRow } from "../../../store/sessions/transaction.ts";
import type { RouteContext } from "../../http/route.ts";
import { deleteSession, getSessionResponse, notifySessionWorkflow } from "../sessions.ts";
import { callWorker } from "../worker-client.ts";
import { requireUsableSession } from "./access.ts";
import { serializeExecResult } from "./output.ts";

const SETUP_TIMEOUT_SECONDS = DEFAULT.stepTimeoutSeconds;

/** Verifies `ticket` and returns the hosts and credentials that it approves. Without a ticket, there are none. */
async function getApprovedScope(
  { store, caller }: RouteContext,
  { digest }: ArtifactRow,
  ticket: string | null | undefined,
): Promise<ApprovalScope> {
  if (!ticket) return { digest, hosts: [], credential_env: [] };
  const createTicketError = (reason: string) => new ApiError("forbidden", `ticket: ${reason}`, "ticket");
  const verifiedTicket = await verifyApprovalTicket(store, caller, ticket);
  if (!verifiedTicket) throw createTicketError("is not valid, or its approval was withdrawn");
  if (verifiedTicket.expiresAt <= Date.now())
    throw createTicketError("has expired; prepare the artifact again to get a new ticket");
  const scope = approvalScopeFormat.parse(verifiedTicket.approval.scope);
  if (scope.digest !== digest) throw createTicketError("was issued for a different artifact");
  return scope;
}

/** Creates a child session with the parentSession's runtime and the artifact mounted, which can connect only to `hosts`. */
async function createRunSession(
  context: RouteContext,
  parentSession: SessionRow,
  artifact: ArtifactRow,
  hosts: string[],
  timeoutSeconds: number,
): Promise<SessionRow> {
  const { store } = context;
  const spec = await readSpec(store, parentSession);
  if (!isContainerCapability(spec.need))
    throw createValidationError(
      "artifact_id",
      "a run requires its own container; mount the artifact as a resource instead",
    );
  const runPlan = planArtifactRun(
    spec,
    await readPlan(store, parentSession, ({ operation }) => RUNTIME_OPERATIONS.includes(operation)),
    artifact.file_id,
    hosts,
  );
  const { tenant, created_by, id } = parentSession;
  // `key_id` is the parentSession's ID, so that runs count against a per-session limit and not against the API key's quota.
  const origin = { tenant, created_by, key_id: id, parent_id: id, idempotency_key: null, request_hash: null };
  const request = {
    title: `run of ${artifact.id}`,
    metadata: { parent_session: id },
    ttl_seconds: SETUP_TIMEOUT_SECONDS + timeoutSeconds,
  };
  const runSession = await createSession(store, origin, request, { ...runPlan, resources: [] }, MAX.artifactRuns);
  // `createSession` returns nothing only for a duplicate idempotency key, and a run has no such key.
  if (!runSession) throw new Error(`failed to create a session to run artifact ${artifact.id}`);
  notifySessionWorkflow(context, runSession);
  return runSession;
}

/**
 * Runs an artifact's entrypoint in a temporary child session, which is deleted afterwards. Only that session gets the
 * hosts and credentials that `ticket` approves.
 */
export async function runArtifact(
  context: RouteContext,
  { artifact_id, entrypoint, ticket, ...options }: RunArtifactRequest,
): Promise<ExecResult> {
  const { store, caller } = context;
  const parentSession = await requireUsableSession(context);
  const artifact = await findArtifact(store, caller.tenant, artifact_id);
  if (!artifact) throw createValidationError("artifact_id", `there is no artifact ${artifact_id}`);
  const hasShebangByPath = artifactFilesFormat.parse(artifact.files);
  const path = resolvePath("/", entrypoint).slice(1);
  if (!Object.hasOwn(hasShebangByPath, path))
    throw createValidationError("entrypoint", "is not a file in the artifact");
  const { hosts, credential_env } = await getApprovedScope(context, artifact, ticket);

  const runSession = await createRunSession(context, parentSession, artifact, hosts, options.timeout_seconds);
  try {
    const { phase, error, queued_reason } = await getSessionResponse(context, runSession, SETUP_TIMEOUT_SECONDS);
    const readySession = await findSession(store, runSession.id);
    if (phase !== "ready" || !readySession) {
      throw new ApiError(
        "sandbox_not_running",
        `The run's sandbox, ${runSession.id}, is ${phase}: ${error?.message ?? queued_reason ?? "its setup was interrupted"}`,
      );
    }
    const [command = "", ...args] = buildEntrypointCommand(`${ARTIFACT_DIR}/${path}`, hasShebangByPath[path] ?? false);
    const request = {
      ...options,
      command,
      args: [...args, ...(options.args ?? [])],
      cwd: ARTIFACT_DIR,
      credential_env,
    };
    return serializeExecResult(await callWorker(store, readySession, "exec", { caller, request }));
  } finally {
    await deleteSession(context, runSession);
  }
}
