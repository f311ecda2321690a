/** How the client retries a stream of server-sent events, against a mock API. */
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Berth } from "../../../client/client.ts";

const RETRY_SECONDS = 0.5;
const EXIT_EVENT = 'data: {"type":"exit"}\n\n';

/** Starts an API that sends status 200 for every request, and then calls `writeBody` with the request's number. */
async function startMockApi(writeBody: (response: ServerResponse, requestNumber: number) => void) {
  let requestCount = 0;
  const server = createServer((_, response) => {
    response.flushHeaders();
    writeBody(response, ++requestCount);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const client = new Berth({ url, apiKey: "made-up", retrySeconds: RETRY_SECONDS });
  return {
    readFirstEvent: async () => (await client.sandbox("s").process("p").follow().next()).value,
    getRequestCount: () => requestCount,
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

test.concurrent("fails after a few attempts if the stream always closes before its first byte", async () => {
  using api = await startMockApi((response) => response.socket.end());
  await expect(api.readFirstEvent()).rejects.toMatchObject({ code: "unavailable" });
  expect(api.getRequestCount()).toBeLessThan(8);
});

test.concurrent("keeps reconnecting after retrySeconds while keep-alives arrive between disconnects", async () => {
  using api = await startMockApi((response, requestNumber) => {
    if (requestNumber > 10) response.end(EXIT_EVENT);
    else if (requestNumber % 2) response.socket.end();
    else response.write(": keep-alive\n\n", () => response.socket.end());
  });
  expect(await api.readFirstEvent()).toEqual({ type: "exit" });
});

test.concurrent("waits longer than retrySeconds on an idle stream", async () => {
  using api = await startMockApi((response) => setTimeout(() => response.end(EXIT_EVENT), RETRY_SECONDS * 1400));
  expect(await api.readFirstEvent()).toEqual({ type: "exit" });
});
