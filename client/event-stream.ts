import { setTimeout as sleep } from "node:timers/promises";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { BerthError } from "./errors.ts";
import { INITIAL_RETRY_DELAY_MS, withRetry } from "./retry.ts";
import { type Abortable, type Connection, type RequestOptions, sendRequest } from "./transport.ts";

export interface StreamOptions extends Abortable {
  /** Start after the event with this ID. */
  after?: string | undefined;
}

/**
 * Opens a stream and reads its first chunk. The API sends status 200 before it has read any event, so only body bytes
 * show that the stream works. An idle stream receives keep-alive comments.
 */
async function openEventStream(connection: Connection, path: string, options: RequestOptions) {
  const response = await sendRequest(connection, "GET", path, options);
  const chunks: AsyncIterator<string> = response.setEncoding("utf8")[Symbol.asyncIterator]();
  const firstChunk = await chunks.next().catch(() => {
    options.signal?.throwIfAborted();
    throw new BerthError("unavailable", "The stream closed before it sent any data. Its worker may be unavailable.");
  });
  return { firstChunk, chunks };
}

/** Yields each server-sent event at `path` exactly once. After a disconnect, resumes with `Last-Event-ID`. */
export async function* readEvents<Event>(
  connection: Connection,
  path: string,
  { after = "", signal, query }: StreamOptions & Pick<RequestOptions, "query">,
): AsyncGenerator<Event> {
  const headers = { "last-event-id": after };
  for (;;) {
    const { firstChunk, chunks } = await withRetry(connection, signal, () =>
      openEventStream(connection, path, { headers, query, signal }),
    );
    const messages: EventSourceMessage[] = [];
    const parser = createParser({ onEvent: (message) => messages.push(message) });
    try {
      for (let chunk = firstChunk; !chunk.done; chunk = await chunks.next()) {
        parser.feed(chunk.value);
        for (const { id = "", data } of messages.splice(0)) {
          headers["last-event-id"] = id;
          yield JSON.parse(data);
        }
      }
      return;
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof SyntaxError) throw error;
    } finally {
      await chunks.return?.();
    }
    await sleep(INITIAL_RETRY_DELAY_MS);
  }
}
