/** The checks that a request must pass to use a sandbox. The HTTP routes and the MCP tools share them. */

import { assertCommandAllowed, assertPathAllowed } from "../../../core/command-policy/checker.ts";
import { ApiError, SupersededError } from "../../../core/errors.ts";
import { resolvePath } from "../../../core/exec/paths.ts";
import { DEFAULT } from "../../../core/limits.ts";
import type { ProcessRequest } from "../../../core/schemas/processes.ts";
import { hasSetupEnded } from "../../../core/session/phases.ts";
import { readSpec } from "../../../store/sessions/specs.ts";
import type { SessionRow } from "../../../store/sessions/transaction.ts";
import type { RouteContext } from "../../http/route.ts";
import { requireSession } from "../sessions.ts";
import { callWorker } from "../worker-client.ts";

/**
 * Returns the session in the path if the caller may use its sandbox now, and throws otherwise. A session token requires
 * the phase `ready`. An API key may also inspect a `failed` or `uncertain` session.
 */
export async function requireUsableSession(context: RouteContext): Promise<SessionRow> {
  const session = await requireSession(context);
  const { phase } = session;
  if (phase === "terminated") throw new SupersededError();
  if (phase === "ready" || (hasSetupEnded(phase) && !context.caller.grant)) return session;
  throw new ApiError("session_not_ready", `The session is ${phase}, not ready.`);
}

/** Throws if `request` uses a credential that the caller's token was not granted, or violates the command policy. */
export async function assertCanRunCommand(
  { store, caller }: RouteContext,
  session: SessionRow,
  request: ProcessRequest,
): Promise<void> {
  for (const [index, { credential_id: id }] of (request.credential_env ?? []).entries()) {
    const field = `credential_env[${index}].credential_id`;
    if (caller.grant && !caller.grant.credentialIds.includes(id))
      throw new ApiError("forbidden", `${field}: this token was not granted ${id}`, field);
  }
  const spec = await readSpec(store, session);
  if (!spec.commandPolicy) return;
  // Only the worker can resolve the directory that a WORKDIR instruction sets.
  const isCwdInSpec = spec.cwd !== null || !spec.imageSettings.some(({ type }) => type === "WORKDIR");
  const sessionCwd = isCwdInSpec
    ? (spec.cwd ?? DEFAULT.cwd)
    : await callWorker(store, session, "locate", { path: "." });
  assertCommandAllowed(spec.commandPolicy, { ...request, cwd: resolvePath(sessionCwd, request.cwd ?? ".") });
}

/** Throws if the command policy denies `path`. With `isTar`, the check also covers everything under `path`. */
export async function assertCanAccessPath(
  { store }: RouteContext,
  session: SessionRow,
  path: string,
  isTar: boolean,
): Promise<void> {
  const { commandPolicy } = await readSpec(store, session);
  if (!commandPolicy) return;
  const absolutePath = path.startsWith("/") ? path : await callWorker(store, session, "locate", { path });
  assertPathAllowed(commandPolicy, absolutePath, isTar);
}
