import { Duplex } from "node:stream";
import type { WebSocket } from "ws";
import { type TunnelControlMessage, tunnelControlMessageSchema } from "../../core/protocols/tunnel.ts";

/** Shorter than the idle timeout of common proxies, so that they do not close an idle tunnel. */
const PING_INTERVAL_MS = 25_000;

/** Returns `undefined` if `text` is not a valid control message. */
function parseControlMessage(text: string): TunnelControlMessage | undefined {
  try {
    return tunnelControlMessageSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/**
 * A duplex byte stream over a WebSocket, with half-close. Binary frames carry data and text frames carry control
 * messages. `onControlMessage` receives every control message except `end`, which ends the readable side.
 */
export class Tunnel extends Duplex {
  readonly #socket: WebSocket;
  #hasPeerEnded = false;

  constructor(socket: WebSocket, onControlMessage: (message: TunnelControlMessage) => void = () => {}) {
    super();
    this.#socket = socket;
    const pingTimer = setInterval(() => socket.ping(), PING_INTERVAL_MS);
    socket.on("message", (data: Buffer, isBinary) => {
      const message = isBinary ? undefined : parseControlMessage(data.toString());
      if (message?.type === "end") this.#endReadableSide();
      else if (message) onControlMessage(message);
      else if (isBinary && !this.#hasPeerEnded && !this.push(data)) socket.pause();
    });
    socket.on("error", (error) => this.destroy(error));
    socket.on("close", () => {
      clearInterval(pingTimer);
      if (!this.#hasPeerEnded) this.destroy(new Error("the tunnel closed unexpectedly"));
      else if (this.readableEnded) this.destroy();
      else this.once("end", () => this.destroy());
    });
  }

  sendControlMessage(message: TunnelControlMessage, callback?: (error?: Error) => void): void {
    this.#socket.send(JSON.stringify(message), callback);
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(chunk: Buffer, _encoding: string, callback: (error?: Error) => void): void {
    // Send errors are ignored. The peer has closed the socket, and destroying the stream would discard unread data.
    this.#socket.send(chunk, () => callback());
  }

  override _final(callback: (error?: Error) => void): void {
    this.sendControlMessage({ type: "end" }, () => callback());
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    this.#socket.resume();
    this.#socket.close();
    callback(error);
  }

  #endReadableSide(): void {
    if (!this.#hasPeerEnded) this.push(null);
    this.#hasPeerEnded = true;
  }
}
