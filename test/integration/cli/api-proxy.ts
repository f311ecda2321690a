import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

/** Writes the body of `upstream`, the API's response to `incoming`, to `outgoing`, whose headers are already set. */
type ResponseForwarder = (incoming: IncomingMessage, upstream: IncomingMessage, outgoing: ServerResponse) => void;

/** Starts a proxy that sends every request to `apiUrl`. `forwardResponse` can drop or truncate the responses. */
export async function startApiProxy(apiUrl: string, forwardResponse: ResponseForwarder) {
  const server = createServer((incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const upstreamRequest = request(apiUrl + url, { method, headers }, (upstream) => {
      outgoing.writeHead(upstream.statusCode ?? 0, upstream.headers);
      forwardResponse(incoming, upstream, outgoing);
    });
    incoming.pipe(upstreamRequest.on("error", () => outgoing.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, [Symbol.dispose]: () => server.close().closeAllConnections() };
}
