/** Streaming responses, including server-sent events (SSE). */
import type { OutgoingHttpHeaders } from "node:http";
import { pipeline } from "node:stream/promises";
import type { RouteContext } from "./route.ts";

/** Short enough that no client or proxy times out an idle stream. */
export const KEEP_ALIVE_INTERVAL_MS = 15_000;
export const SSE_KEEP_ALIVE_FRAME = ": keep-alive\n\n";

export const formatSseFrame = <Event extends { type: string }>(id: string, event: Event) =>
  `id: ${id}\nevent: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

/**
 * Flushes the headers, and then sends each chunk as it is produced. On an error or an abort the connection is
 * destroyed, so the client cannot mistake a truncated stream for a complete one.
 */
export async function sendStream(
  { reply, signal, log }: RouteContext,
  contentType: string,
  chunks: AsyncIterable<string | Buffer>,
): Promise<void> {
  reply.hijack();
  const headers = {
    ...reply.getHeaders(),
    "content-type": contentType,
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
  };
  reply.raw.writeHead(200, headers as OutgoingHttpHeaders).flushHeaders();
  await pipeline(chunks, reply.raw, { signal }).catch((err) => {
    if (!signal.aborted) log.warn({ err, contentType }, "a response stream failed");
  });
}
