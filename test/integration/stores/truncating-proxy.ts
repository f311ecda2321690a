import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A TCP proxy to an HTTP server on 127.0.0.1. It closes a connection when a response exceeds `maxResponseBytes`. */
export class TruncatingProxy {
  maxResponseBytes = Number.POSITIVE_INFINITY;
  /** The number of responses that it has truncated. */
  truncationCount = 0;
  readonly #upstreamPort: number;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer((client) => this.#proxyConnection(client));

  private constructor(upstreamPort: number) {
    this.#upstreamPort = upstreamPort;
  }

  static async start(upstreamUrl: string): Promise<TruncatingProxy> {
    const proxy = new TruncatingProxy(Number(new URL(upstreamUrl).port));
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    return proxy;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  stop(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #proxyConnection(client: Socket): void {
    const upstream = connect(this.#upstreamPort, "127.0.0.1");
    const closeSockets = () => {
      client.destroy();
      upstream.destroy();
    };
    for (const socket of [client, upstream])
      this.#sockets.add(socket.on("error", closeSockets).on("close", closeSockets));
    let responseBytes = 0;
    client.on("data", (chunk) => {
      responseBytes = 0;
      upstream.write(chunk);
    });
    upstream.on("data", (chunk: Buffer) => {
      const remainingBytes = this.maxResponseBytes - responseBytes;
      responseBytes += chunk.length;
      if (chunk.length <= remainingBytes) return void client.write(chunk);
      this.truncationCount++;
      upstream.pause();
      client.write(chunk.subarray(0, Math.max(0, remainingBytes)), closeSockets);
    });
  }
}
