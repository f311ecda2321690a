import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface RecordedRequest {
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** An HTTP server that records its requests. It responds with status 200, unless `handlersByPath` has the path. */
export class RecordingServer {
  readonly requests: RecordedRequest[] = [];
  readonly handlersByPath = new Map<string, (response: ServerResponse) => void>();
  readonly #server: Server;

  private constructor(server: Server) {
    this.#server = server;
    server.on("request", async (request, response) => {
      const { url: path = "", headers } = request;
      // Reading the body fails if a test kills the sender during the request.
      const body = await text(request).catch(() => "");
      this.requests.push({ path, headers, body });
      const handleRequest = this.handlersByPath.get(path);
      if (handleRequest) handleRequest(response);
      else response.end("{}");
    });
  }

  /** Listens on a free port of `address`. Pass an HTTPS server as `server` to use TLS. */
  static async start(address = "127.0.0.1", server: Server = createServer()): Promise<RecordingServer> {
    await once(server.listen(0, address), "listening");
    return new RecordingServer(server);
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  listRequests(path: string): RecordedRequest[] {
    return this.requests.filter((request) => request.path === path);
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }
}
