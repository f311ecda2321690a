import { findSandboxTarget, type HostContext } from "../../activities/host-context.ts";
import { ApiError, DisconnectedError, SandboxLostError, SessionFailureError } from "../../core/errors.ts";
import { buildSessionExecContext, type ExecContext, type ExecOverrides } from "../../core/exec/context.ts";
import type { ResolvedSpec } from "../../core/plan/spec.ts";
import type { SandboxShell } from "../../sandbox/runner/sandbox-shell.ts";
import type { SandboxTarget } from "../../sandbox/runner/shell-pool.ts";
import { findSandbox, getSandboxImage, type SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { markSessionActive } from "../../store/sessions/lifetime.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { readSpec } from "../../store/sessions/specs.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";

const MAX_KEEP_ALIVE_INTERVAL_MS = 60_000;

/** A session and its running sandbox, on which an RPC handler operates. */
export interface Workspace {
  host: HostContext;
  session: SessionRow;
  spec: ResolvedSpec;
  target: SandboxTarget;
  /** Builds the user, cwd and env of a command. */
  buildContext(overrides?: ExecOverrides): ExecContext;
  /** Returns the sandbox shell of the session's user. */
  getShell(): Promise<SandboxShell>;
}

const createNotRunningError = (cause: string) =>
  new ApiError("sandbox_not_running", `The sandbox cannot be used: ${cause}.`);

/**
 * Returns the sandbox's current container, even after a restart, so that a caller can inspect it before resolving the
 * session.
 */
async function getCurrentTarget(host: HostContext, sandbox: SandboxRow): Promise<SandboxTarget> {
  const inspection = sandbox.loss ? await host.provider.inspect(sandbox.id) : undefined;
  const target =
    inspection?.state === "running" ? { sandboxId: sandbox.id, ...inspection.instance } : findSandboxTarget(sandbox);
  if (!target) throw createNotRunningError("the session's container never started");
  return target;
}

/** Keeps resetting the session's idle timeout, until the returned function is called. */
export function keepSessionActive({ host, session }: Workspace): () => void {
  if (session.idle_timeout_ms === null) return () => {};
  const recordActivity = () =>
    void markSessionActive(host.store, session.id).catch((err) =>
      host.log.warn({ sessionId: session.id, err }, "could not record session activity"),
    );
  const timer = setInterval(recordActivity, Math.min(session.idle_timeout_ms / 3, MAX_KEEP_ALIVE_INTERVAL_MS));
  recordActivity();
  return () => {
    clearInterval(timer);
    recordActivity();
  };
}

/** Runs `action` on a session's workspace while keeping the session active. Converts sandbox errors to `ApiError`. */
export async function withWorkspace<Result>(
  host: HostContext,
  sessionId: string,
  action: (workspace: Workspace) => Promise<Result>,
): Promise<Result> {
  const { store, shells } = host;
  const session = await findSession(store, sessionId);
  const sandbox = await findSandbox(store, session?.sandbox_id ?? null);
  if (!session || !sandbox || sandbox.ended || sandbox.host_id !== host.id)
    throw createNotRunningError("the session has no sandbox");
  const spec = await readSpec(store, session);
  const target = await getCurrentTarget(host, sandbox);
  const image = getSandboxImage(store, session, sandbox);
  const buildContext = (overrides?: ExecOverrides) => buildSessionExecContext(spec, image, overrides);
  const getShell = () => shells.get(target, buildContext().user);
  const workspace = { host, session, spec, target, buildContext, getShell };
  using _keepAlive = { [Symbol.dispose]: keepSessionActive(workspace) };
  try {
    return await action(workspace);
  } catch (error) {
    if (error instanceof SessionFailureError) throw createNotRunningError(error.message);
    if (!(error instanceof DisconnectedError)) throw error;
    // A disconnected channel may mean that the sandbox is lost.
    const livenessError = await shells.assertAlive(target).catch((error) => error);
    throw livenessError instanceof SandboxLostError
      ? createNotRunningError(livenessError.message)
      : new ApiError("unavailable", `Try again: ${error.message}.`);
  }
}
