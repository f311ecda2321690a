/** WebSocket connections to a sandbox: a terminal, or a TCP port. */
import { z } from "zod";
import { createValidationError } from "../../core/errors.ts";
import { terminalDimensionSchema } from "../../core/protocols/tunnel.ts";
import type { WorkerRpcStreams } from "../../core/protocols/worker.ts";
import { createNumberParam } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { requireUsableSession } from "../services/agent/access.ts";
import { openWorkerStream } from "../services/worker-client.ts";

/** Checks the caller's access, forwards the handshake to a worker, and then proxies bytes without parsing frames. */
async function proxyWebSocket<Name extends "terminal" | "port">(
  context: RouteContext,
  streamName: Name,
  input: Omit<WorkerRpcStreams[Name], "sessionId">,
): Promise<void> {
  const { store, request, reply, signal } = context;
  const session = await requireUsableSession(context);
  const { upgrade, "sec-websocket-key": key, "sec-websocket-version": version = "13" } = request.headers;
  if (upgrade?.toLowerCase() !== "websocket" || !key)
    throw createValidationError("Upgrade", "this route is a WebSocket");
  const headers = { connection: "upgrade", upgrade, "sec-websocket-key": key, "sec-websocket-version": version };
  const { response, socket: workerSocket } = await openWorkerStream(store, session, streamName, input, { headers });
  const clientSocket = request.raw.socket;
  reply.hijack();
  const closeSockets = () => {
    clientSocket.destroy();
    workerSocket?.destroy();
  };
  if (!workerSocket || clientSocket.destroyed) return closeSockets();
  const handshakeLines = [
    "HTTP/1.1 101 Switching Protocols",
    "Connection: Upgrade",
    "Upgrade: websocket",
    `Sec-WebSocket-Accept: ${response.headers["sec-websocket-accept"]}`,
  ];
  clientSocket.write(`${handshakeLines.join("\r\n")}\r\n\r\n`);
  signal.addEventListener("abort", closeSockets);
  workerSocket.setNoDelay().on("error", closeSockets).pipe(clientSocket).pipe(workerSocket);
}

export const tunnelRoutes = [
  defineRoute({
    method: "GET",
    path: "sessions/:id/terminal",
    summary: "Open an interactive shell in the sandbox",
    query: {
      rows: createNumberParam(terminalDimensionSchema).default(24),
      columns: createNumberParam(terminalDimensionSchema).default(80),
      term: z
        .string()
        .regex(/^[\w.+-]{1,64}$/, "must be a terminal's name")
        .default("xterm-256color"),
    },
    rawResponse: "websocket",
    handler: (context) => proxyWebSocket(context, "terminal", context.query),
  }),
  defineRoute({
    method: "GET",
    path: "sessions/:id/tunnel",
    summary: "Connect to a port in the sandbox",
    query: { port: createNumberParam(z.int().min(1).max(65_535)) },
    rawResponse: "websocket",
    handler: (context) => proxyWebSocket(context, "port", context.query),
  }),
];
