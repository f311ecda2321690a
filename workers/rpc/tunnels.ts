/**
 * Terminal and port tunnels. The sandbox's side is opened before the WebSocket upgrade, so that an error can still be
 * sent as an HTTP response.
 */
import type { WebSocket } from "ws";
import { ApiError } from "../../core/errors.ts";
import { PROCESS_EXPORT_NAME } from "../../core/exec/env-files.ts";
import { MAX } from "../../core/limits.ts";
import type { WorkerRpcStreams } from "../../core/protocols/worker.ts";
import { Tunnel } from "../../platform/network/tunnel.ts";
import { openTerminal } from "../../sandbox/runner/terminal.ts";
import { keepSessionActive, type Workspace } from "./workspace.ts";

/** The sandbox's side of a tunnel. */
export interface TunnelConnection {
  attachSocket(socket: WebSocket): void;
  close(): void;
}

const EOF_REPEAT_INTERVAL_MS = 250;

const tunnelCountBySessionId = new Map<string, number>();

/** Opens a tunnel that counts towards its session's limit, and keeps the session active, until it is closed. */
async function openTrackedTunnel(
  workspace: Workspace,
  openConnection: () => Promise<TunnelConnection>,
): Promise<TunnelConnection> {
  const { id } = workspace.session;
  const adjustTunnelCount = (delta: number) => {
    const tunnelCount = (tunnelCountBySessionId.get(id) ?? 0) + delta;
    if (tunnelCount > 0) tunnelCountBySessionId.set(id, tunnelCount);
    else tunnelCountBySessionId.delete(id);
    return tunnelCount;
  };
  try {
    if (adjustTunnelCount(1) > MAX.tunnels)
      throw new ApiError("process_limit", `A session may have at most ${MAX.tunnels} terminals and tunnels open.`);
    const connection = await openConnection();
    const stopKeepAlive = keepSessionActive(workspace);
    return {
      attachSocket: connection.attachSocket,
      close() {
        adjustTunnelCount(-1);
        stopKeepAlive();
        connection.close();
      },
    };
  } catch (error) {
    adjustTunnelCount(-1);
    throw error;
  }
}

/** Starts a shell on a pseudo-terminal in the sandbox. */
export function openTerminalTunnel(
  workspace: Workspace,
  { term, ...size }: WorkerRpcStreams["terminal"],
): Promise<TunnelConnection> {
  return openTrackedTunnel(workspace, async () => {
    const context = workspace.buildContext({ env: { TERM: term } });
    const shell = await workspace.getShell();
    const terminal = await openTerminal(
      shell,
      context.cwd,
      await shell.buildEnvironment(context, PROCESS_EXPORT_NAME),
      size,
    );
    const { stdin, stdout } = terminal.pipe;
    return {
      attachSocket(socket) {
        const tunnel = new Tunnel(socket, (message) => {
          if (message.type === "resize") terminal.resize(message).catch(() => {});
        });
        // On a terminal, EOF is a character (Ctrl-D) that only one reader receives, so it is sent repeatedly.
        tunnel
          .on("error", () => {})
          .on("end", () => {
            const eofTimer = setInterval(() => stdin.write("\x04"), EOF_REPEAT_INTERVAL_MS);
            socket.once("close", () => clearInterval(eofTimer));
            if (socket.readyState === socket.CLOSED) clearInterval(eofTimer);
          });
        tunnel.pipe(stdin, { end: false });
        stdout.pipe(tunnel, { end: false });
        stdout.on("end", async () => {
          const exit_code = await terminal.getExitCode().catch(() => undefined);
          if (exit_code !== undefined) tunnel.sendControlMessage({ type: "exit", exit_code });
          tunnel.end(() => socket.close());
        });
      },
      close: () => void terminal.hangUp().catch(() => {}),
    };
  });
}

/** Connects to a TCP port in the sandbox. */
export function openPortTunnel(workspace: Workspace, { port }: WorkerRpcStreams["port"]): Promise<TunnelConnection> {
  return openTrackedTunnel(workspace, async () => {
    await workspace.host.shells.assertAlive(workspace.target);
    const pipe = await workspace.host.provider.connect(workspace.target, port);
    if (!pipe) throw new ApiError("port_closed", `Nothing in the sandbox listens on port ${port}.`);
    return {
      attachSocket(socket) {
        const tunnel = new Tunnel(socket).on("error", () => {});
        tunnel.pipe(pipe.stdin);
        pipe.stdout.pipe(tunnel);
        pipe.stdout.on("close", () => tunnel.end(() => socket.close()));
      },
      close: () => pipe.close(),
    };
  });
}
