import { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { FastifyInstance } from "fastify";

/**
 * A request that counts as an upgrade only if the protocol is WebSocket. Node.js emits `upgrade` instead of `request`
 * for any request with an `Upgrade` header, and Java's HTTP client sends `Upgrade: h2c` with every POST.
 */
export class WebSocketAwareRequest extends IncomingMessage {
  declare isUpgradeRequested: boolean;

  get upgrade(): boolean {
    return this.isUpgradeRequested && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(isRequested: boolean) {
    this.isUpgradeRequested = isRequested;
  }
}

/** Sends WebSocket upgrade requests through the same hooks and routes as other requests. */
export function routeWebSocketUpgrades(app: FastifyInstance): void {
  app.server.on("upgrade", (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on("error", () => {}).unshift(head);
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.on("finish", () => socket.end());
    app.routing(request, response);
  });
}
