import type { Readable } from "node:stream";
import { attachToService } from "../../activities/execution/background-service.ts";
import type { HostContext } from "../../activities/host-context.ts";
import { enforceSandboxNetworkPolicy } from "../../activities/lifecycle/network-policy.ts";
import { resolvePath } from "../../core/exec/paths.ts";
import type { PathRpcInput, WorkerRpcMethods, WorkerRpcStreams } from "../../core/protocols/worker.ts";
import {
  extractTarToSandbox,
  listSandboxDirectory,
  readSandboxPath,
  writeFileToSandbox,
} from "../../sandbox/runner/file-transfer.ts";
import type { SandboxShell } from "../../sandbox/runner/sandbox-shell.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { findStep } from "../../store/sessions/steps.ts";
import { handleExecRequest } from "./exec.ts";
import { killProcess, readProcessOutput, releaseProcess, startProcess } from "./processes.ts";
import { openPortTunnel, openTerminalTunnel } from "./tunnels.ts";
import { keepSessionActive, type Workspace, withWorkspace } from "./workspace.ts";

/** Resolves `path` against the session's working directory. */
const resolveWorkspacePath = (workspace: Workspace, path: string) => resolvePath(workspace.buildContext().cwd, path);

/**
 * Creates the handlers of the RPCs that the API sends to one host. The handlers' keys are method names of the worker
 * protocol. When `signal` aborts, they detach from their commands.
 */
export function createRpcHandlers(host: HostContext, signal: AbortSignal, onProcessStarted: () => void) {
  /** Wraps `handler` so that it receives the workspace of the request's session. */
  const bindWorkspace =
    <Input extends { sessionId: string }, Rest extends unknown[], Result>(
      handler: (workspace: Workspace, input: Input, ...rest: Rest) => Promise<Result>,
    ) =>
    (input: Input, ...rest: Rest) =>
      withWorkspace(host, input.sessionId, (workspace) => handler(workspace, input, ...rest));

  async function getShellAndPath(workspace: Workspace, { path }: PathRpcInput): Promise<[SandboxShell, string]> {
    const shell = await workspace.getShell();
    return [shell, shell.resolvePath(resolveWorkspacePath(workspace, path))];
  }

  const methods: WorkerRpcMethods = {
    exec: bindWorkspace((workspace, input) => handleExecRequest(workspace, input, signal)),
    startProcess: bindWorkspace((workspace, input) => startProcess(workspace, input, signal).finally(onProcessStarted)),
    readOutput: bindWorkspace(readProcessOutput),
    killProcess: bindWorkspace((workspace, { processId }) =>
      killProcess(workspace, processId, signal).then(() => null),
    ),
    releaseProcess: bindWorkspace((workspace, { processId }) =>
      releaseProcess(workspace, processId, signal).then(() => null),
    ),
    locate: bindWorkspace(async (workspace, { path }) => resolveWorkspacePath(workspace, path)),
    listFiles: bindWorkspace(async (workspace, input) =>
      listSandboxDirectory(...(await getShellAndPath(workspace, input))),
    ),
    async enforceNetwork({ sessionId }) {
      await enforceSandboxNetworkPolicy(host, (await findSession(host.store, sessionId))?.sandbox_id ?? "");
      return null;
    },
    async syncLog(input) {
      const step = await findStep(host.store.db, input.sessionId, input.stepId);
      if (step) await (await attachToService(host, { ...input, attempt: step.attempt })).syncLog();
      return null;
    },
  };

  return {
    methods,
    streams: {
      readFile: bindWorkspace(async (workspace, input: WorkerRpcStreams["readFile"]) => {
        const body = await readSandboxPath(...(await getShellAndPath(workspace, input)), input.isTar);
        return body.on("close", keepSessionActive(workspace));
      }),
      writeFile: bindWorkspace(async (workspace, input: WorkerRpcStreams["writeFile"], body: Readable) => {
        const [shell, path] = await getShellAndPath(workspace, input);
        const size_bytes = await (input.isTar
          ? extractTarToSandbox(shell, path, body)
          : writeFileToSandbox(shell, path, input.mode, body));
        return { path: resolveWorkspacePath(workspace, input.path), size_bytes };
      }),
    },
    tunnels: { terminal: bindWorkspace(openTerminalTunnel), port: bindWorkspace(openPortTunnel) },
  };
}

export type RpcHandlers = ReturnType<typeof createRpcHandlers>;
