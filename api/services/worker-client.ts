/** The RPC client for the workers of the host on which a session's sandbox runs. */
import { Agent, type AgentOptions, type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { ApiError } from "../../core/errors.ts";
import { MiB } from "../../core/limits.ts";
import {
  RPC_ERROR_STATUS,
  RPC_INPUT_HEADER,
  type WorkerRpcErrorBody,
  type WorkerRpcMethods,
  type WorkerRpcStreams,
} from "../../core/protocols/worker.ts";
import { buildContextHeaders } from "../../platform/telemetry/request-context.ts";
import { listWorkers, type WorkerEndpoint } from "../../store/hosts/hosts.ts";
import { findSandbox } from "../../store/sandboxes/sandboxes.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";
import type { Store } from "../../store/store.ts";

interface WorkerRequestOptions {
  body?: string | Readable | undefined;
  headers?: OutgoingHttpHeaders | undefined;
  signal?: AbortSignal | undefined;
}

export interface WorkerResponse {
  response: IncomingMessage;
  /** Set if the worker upgraded the connection to a WebSocket. */
  socket?: Socket;
  /** Stops sending the request body, after the worker has rejected the request. */
  abortUpload(): void;
}

/** Reusing connections is safe: a worker never closes an idle one, and they all close when a worker exits. */
const httpAgent = new Agent({ keepAlive: true, highWaterMark: MiB } as AgentOptions);

const createConnectionLostError = () =>
  new ApiError("outcome_unknown", "The sandbox's worker stopped responding. The request may have taken effect.");

/**
 * Sends one request to one worker. Resolves to undefined if the connection was never established, which is the only
 * failure after which the request is known to have had no effect.
 */
function sendToWorker(
  { url, token }: WorkerEndpoint,
  rpcName: string,
  { body, headers, signal }: WorkerRequestOptions,
) {
  const { promise, resolve, reject } = Promise.withResolvers<WorkerResponse | undefined>();
  const httpRequest = request(`${url}/${rpcName}`, {
    method: headers?.upgrade ? "GET" : "POST",
    headers: { ...headers, ...buildContextHeaders(), authorization: `Bearer ${token}` },
    agent: httpAgent,
    signal,
  });
  const abortUpload = () => void (httpRequest.writableEnded || httpRequest.destroy());
  let isConnected = false;
  // A stream is not read before the connection exists, so that it can still be sent to another worker.
  const sendBody = () => {
    isConnected = true;
    if (typeof body !== "object") return void httpRequest.end(body);
    body.once("close", () => body.readableEnded || httpRequest.destroy()).pipe(httpRequest);
  };
  httpRequest.on("socket", (socket) => (socket.connecting ? socket.once("connect", sendBody) : sendBody()));
  httpRequest.on("response", (response) => resolve({ response, abortUpload }));
  httpRequest.on("upgrade", (response, socket, head) => {
    socket.unshift(head);
    resolve({ response, socket, abortUpload });
  });
  httpRequest.on("error", () => (isConnected ? reject(createConnectionLostError()) : resolve(undefined)));
  return promise;
}

/** Tries each worker of the sandbox's host until one responds. A worker's error response is thrown as an `ApiError`. */
async function sendToSandboxHost(
  store: Store,
  session: SessionRow,
  rpcName: string,
  options: WorkerRequestOptions,
): Promise<WorkerResponse> {
  const sandbox = await findSandbox(store, session.sandbox_id);
  if (!sandbox) throw new ApiError("sandbox_not_running", "The session has no sandbox.");
  for (const worker of await listWorkers(store, sandbox.host_id)) {
    const result = await sendToWorker(worker, rpcName, options);
    if (!result) continue;
    if (result.socket || result.response.statusCode === 200) return result;
    if (result.response.statusCode === RPC_ERROR_STATUS) {
      const { code, message, field } = await readWorkerJson<WorkerRpcErrorBody>(result).finally(result.abortUpload);
      throw new ApiError(code, message, field);
    }
    // A different process now listens on this worker's address. A partly consumed stream cannot be sent again.
    result.response.destroy();
    if (typeof options.body === "object") break;
  }
  throw new ApiError("unavailable", `No worker is running for the sandbox's host ${sandbox.host_id}. Try again.`);
}

/** Reads a worker's JSON response. Throws `outcome_unknown` if it is incomplete. */
export async function readWorkerJson<Result>({ response }: WorkerResponse): Promise<Result> {
  return (await json(response).catch(() => Promise.reject(createConnectionLostError()))) as Result;
}

/** Calls the RPC method `name` for `session`, and returns its result. */
export async function callWorker<Name extends keyof WorkerRpcMethods>(
  store: Store,
  session: SessionRow,
  name: Name,
  input: Omit<Parameters<WorkerRpcMethods[Name]>[0], "sessionId">,
  signal?: AbortSignal,
): Promise<Awaited<ReturnType<WorkerRpcMethods[Name]>>> {
  const body = JSON.stringify({ ...input, sessionId: session.id });
  const response = await sendToSandboxHost(store, session, name, { body, signal });
  return await readWorkerJson<Awaited<ReturnType<WorkerRpcMethods[Name]>>>(response);
}

/** Opens the streaming RPC `name` for `session`. `input` is sent in a header, which leaves the body free for data. */
export function openWorkerStream<Name extends keyof WorkerRpcStreams>(
  store: Store,
  session: SessionRow,
  name: Name,
  input: Omit<WorkerRpcStreams[Name], "sessionId">,
  options: WorkerRequestOptions = {},
): Promise<WorkerResponse> {
  const encodedInput = encodeURIComponent(JSON.stringify({ ...input, sessionId: session.id }));
  const headers = { ...options.headers, [RPC_INPUT_HEADER]: encodedInput };
  return sendToSandboxHost(store, session, name, { ...options, headers });
}
