/** The HTTP server that receives RPCs from the API. The API reads its address and token from the store. */
import { once, setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { WebSocketServer } from "ws";
import { ApiError, SupersededError } from "../../core/errors.ts";
import { MiB } from "../../core/limits.ts";
import { RPC_ERROR_STATUS, RPC_INPUT_HEADER, type WorkerRpcErrorBody } from "../../core/protocols/worker.ts";
import { waitUntilSettled } from "../../platform/async/shutdown.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import { formatHttpOrigin, type Settings } from "../../platform/config/settings.ts";
import { generateRandomHex, isSameSecret } from "../../platform/crypto.ts";
import type { Logger } from "../../platform/telemetry/logger.ts";
import {
  REQUEST_ID_HEADER,
  type RequestContext,
  runInRequestContext,
} from "../../platform/telemetry/request-context.ts";
import { withSpan } from "../../platform/telemetry/tracing.ts";
import type { RpcHandlers } from "./handlers.ts";
import type { TunnelConnection } from "./tunnels.ts";

/** The wait for RPCs from an API that read the list of workers just before this worker deregistered. */
const DEREGISTRATION_GRACE_PERIOD_MS = 200;
/** The time that an aborted RPC has to send its error response. */
const ABORT_RESPONSE_TIMEOUT_MS = 2000;

type HandlerTable<Result> = Record<string, ((input: never, body: Readable) => Promise<Result>) | undefined>;

interface RpcServer {
  origin: string;
  token: string;
  /** Aborts at the shutdown deadline, when RPCs in progress must detach from their commands. */
  shutdownSignal: AbortSignal;
  /** Closes tunnels, stops listening, and waits for RPCs in progress until `deadline` aborts. */
  close(deadline: AbortSignal): Promise<void>;
}

function buildErrorBody(error: unknown, log: Logger): WorkerRpcErrorBody {
  if (error instanceof ApiError) return { code: error.code, message: error.message, field: error.field };
  if (error instanceof SupersededError) return { code: "session_ended", message: "The session has ended." };
  log.warn({ err: error }, "an RPC from the API failed");
  return { code: "unavailable", message: "The sandbox's worker could not process the request." };
}

/** Starts the server, which serves `/HOST_ID/METHOD`. Entries may be added to `handlersByHostId` later. */
export async function startRpcServer(
  handlersByHostId: Map<string, RpcHandlers>,
  settings: Settings,
  log: Logger,
): Promise<RpcServer> {
  const token = generateRandomHex(32);
  const shutdownController = new AbortController();
  setMaxListeners(0, shutdownController.signal);
  const webSocketServer = new WebSocketServer({ noServer: true, maxPayload: 4 * MiB });

  /**
   * Authenticates a request and calls its handler. Returns `undefined` if it has already sent an error response.
   * Status 401 or 404 makes the API try another worker.
   */
  async function dispatchRequest<Result>(
    request: IncomingMessage,
    response: ServerResponse,
    selectHandlers: (handlers: RpcHandlers) => HandlerTable<Result>,
  ): Promise<Result | undefined> {
    const [, hostId = "", methodName = ""] = request.url?.split("/") ?? [];
    const hostHandlers = handlersByHostId.get(hostId);
    const handler = hostHandlers && selectHandlers(hostHandlers)[methodName];
    const isAuthenticated = isSameSecret(request.headers.authorization ?? "", `Bearer ${token}`);
    if (!isAuthenticated || !handler)
      return void response.writeHead(isAuthenticated ? 404 : 401, { connection: "close" }).end();
    const { [REQUEST_ID_HEADER]: requestId, traceparent } = request.headers as Record<string, string | undefined>;
    const requestContext: RequestContext = { requestId, traceparent };
    try {
      const inputHeader = request.headers[RPC_INPUT_HEADER];
      const input = typeof inputHeader === "string" ? JSON.parse(decodeURIComponent(inputHeader)) : await json(request);
      requestContext.sessionId = input.sessionId;
      return await withSpan(`worker ${methodName}`, requestContext, {}, () => handler(input as never, request));
    } catch (error) {
      request.unpipe().resume();
      return void response
        .writeHead(RPC_ERROR_STATUS)
        .end(JSON.stringify(runInRequestContext(requestContext, () => buildErrorBody(error, log))));
    }
  }

  const server = createServer(
    { requestTimeout: 0, keepAliveTimeout: 0, maxHeaderSize: 64 * 1024, highWaterMark: MiB },
    async (request, response) => {
      const result = await dispatchRequest<unknown>(request, response, ({ methods, streams }) => ({
        ...methods,
        ...streams,
      }));
      if (result instanceof Readable) await pipeline(result, response.writeHead(200)).catch(() => {});
      else if (result !== undefined) response.end(JSON.stringify(result));
    },
  );

  server.on("upgrade", async (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on("error", () => {});
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    const connection = await dispatchRequest<TunnelConnection>(request, response, ({ tunnels }) => tunnels);
    if (!connection) return void socket.end();
    response.detachSocket(socket);
    if (socket.destroyed) return connection.close();
    socket.once("close", connection.close);
    webSocketServer.handleUpgrade(request, socket, head, connection.attachSocket);
  });

  await once(server.listen(settings.BERTH_WORKER_PORT, settings.BERTH_WORKER_HOST), "listening");
  return {
    origin: formatHttpOrigin(settings.BERTH_WORKER_HOST, (server.address() as AddressInfo).port),
    token,
    shutdownSignal: shutdownController.signal,
    async close(deadline) {
      await sleepUnlessAborted(DEREGISTRATION_GRACE_PERIOD_MS);
      for (const client of webSocketServer.clients) client.terminate();
      using _idleConnectionTimer = setInterval(() => server.closeIdleConnections(), 20);
      const serverClosed = once(server.close(), "close");
      await waitUntilSettled(serverClosed, deadline);
      shutdownController.abort();
      await sleepUnlessAborted(ABORT_RESPONSE_TIMEOUT_MS, undefined, serverClosed);
    },
  };
}
