/** Sends single HTTP and WebSocket requests to the API, without retries. */
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import type { WebSocket } from "ws";
import { getErrorMessage } from "../core/errors.ts";
import { BerthError, parseErrorResponse } from "./errors.ts";

export interface Connection {
  /** The API's base URL, without `/v1`. */
  url: string;
  apiKey: string;
  /** How long an idempotent request is retried while the API is unavailable or rate-limits it. */
  retrySeconds: number;
}

export interface Abortable {
  signal?: AbortSignal | undefined;
}

export interface RequestOptions extends Abortable {
  /** Parameters whose value is `undefined` are omitted. */
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string>;
  /** A `Readable` is sent as raw bytes, and any other value as JSON. */
  body?: unknown;
}

/** Joins `segments` into a URL path, percent-encoding each one. */
export const buildPath = (...segments: string[]) => segments.map(encodeURIComponent).join("/");

function buildUrl(connection: Connection, path: string, { query = {} }: RequestOptions): URL {
  const url = new URL(`${connection.url.replace(/\/$/, "")}/v1/${path}`);
  for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, String(value));
  return url;
}

function encodeBody(body: unknown): { contentType: string; content: Readable } {
  if (body instanceof Readable) return { contentType: "application/octet-stream", content: body };
  return { contentType: "application/json", content: Readable.from(body === undefined ? [] : [JSON.stringify(body)]) };
}

/** Returns the abort reason if `signal` has aborted, and otherwise an `unreachable` error that describes `cause`. */
function translateNetworkError({ url }: Connection, cause: NodeJS.ErrnoException, signal?: AbortSignal): unknown {
  if (signal?.aborted) return signal.reason;
  return new BerthError("unreachable", `Berth does not respond at ${url}: ${getErrorMessage(cause) || cause.code}`);
}

/** Opens a WebSocket and returns it paused, so that no message is lost before the caller adds its listeners. */
export async function openWebSocket(connection: Connection, path: string, options: RequestOptions): Promise<WebSocket> {
  const { WebSocket } = await import("ws");
  const headers = { authorization: `Bearer ${connection.apiKey}` };
  const socket = new WebSocket(buildUrl(connection, path, options), { headers });
  return new Promise((resolve, reject) => {
    socket.once("open", () => {
      socket.pause();
      resolve(socket);
    });
    socket.on("error", (error) => reject(translateNetworkError(connection, error)));
    socket.once("unexpected-response", (_, response) =>
      parseErrorResponse(response)
        .then(reject)
        .finally(() => socket.terminate()),
    );
  });
}

/**
 * Sends a request and returns the unread response. Throws a `BerthError` unless the status is 200.
 * Uses `node:http` because `fetch` times out after five minutes, and a long poll or a command can take longer.
 */
export async function sendRequest(
  connection: Connection,
  method: string,
  path: string,
  options: RequestOptions = {},
): Promise<IncomingMessage> {
  const { signal } = options;
  const url = buildUrl(connection, path, options);
  const { contentType, content } = encodeBody(options.body);
  const headers = { authorization: `Bearer ${connection.apiKey}`, "content-type": contentType, ...options.headers };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const request = (url.protocol === "https:" ? httpsRequest : httpRequest)(url, { method, headers, signal }, resolve);
    request.on("error", (error) => reject(translateNetworkError(connection, error, signal)));
    request.once("close", () => content.destroy());
    // An error in reading the request body is local, so it is not reported as `unreachable`.
    content.on("error", (error) => {
      reject(error);
      request.destroy();
    });
    content.pipe(request);
  });
  if (response.statusCode === 200) return response;
  throw await parseErrorResponse(response);
}

/** Sends a request and parses its response as JSON. The result is not validated against `Result`. */
export async function requestJson<Result>(
  connection: Connection,
  method: string,
  path: string,
  options: RequestOptions = {},
): Promise<Result> {
  const response = await sendRequest(connection, method, path, options);
  return json(response).catch((error) => {
    throw translateNetworkError(connection, error, options.signal);
  }) as Promise<Result>;
}
