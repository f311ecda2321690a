import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { sleep } from "../../support/wait.ts";

/** Proxies a worker's connections to its Docker engine, so that they can be closed while both processes keep running. */
export class SocketProxy {
  readonly path: string;
  readonly #targetPath: string;
  readonly #openSockets = new Set<Socket>();
  readonly #server = createServer({ allowHalfOpen: true }, (client) => this.#acceptClient(client));
  #isRejecting = false;

  constructor(path: string, targetPath: string) {
    this.path = path;
    this.#targetPath = targetPath;
  }

  async start(): Promise<void> {
    await once(this.#server.listen(this.path), "listening");
  }

  /** Closes every open connection, and every new one for `durationMs`. */
  async closeConnections(durationMs: number): Promise<void> {
    this.#isRejecting = true;
    for (const socket of this.#openSockets) socket.destroy();
    await sleep(durationMs);
    this.#isRejecting = false;
  }

  stop(): Promise<void> {
    this.#server.close();
    return this.closeConnections(0);
  }

  #acceptClient(client: Socket): void {
    const engine = connect({ path: this.#targetPath, allowHalfOpen: true });
    this.#forwardData(client, engine);
    this.#forwardData(engine, client);
    if (this.#isRejecting) client.destroy();
  }

  #forwardData(source: Socket, destination: Socket): void {
    this.#openSockets.add(source);
    source.pipe(destination);
    source.on("error", () => source.destroy());
    source.on("close", () => {
      this.#openSockets.delete(source);
      // Data that a process sent before it died is still delivered, as it would be without a proxy.
      destination.destroySoon();
    });
  }
}
