// Runs in a sandbox. Starts an HTTP, a digest and an echo server on 127.0.0.1, and prints their ports in that order.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";

const WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

/** Responds with the request's path. On a WebSocket, echoes the first message, which must be under 126 bytes. */
const httpServer = createHttpServer((request, response) => response.end(request.url)).on(
  "upgrade",
  ({ headers }, socket) => {
    const accept = createHash("sha1").update(`${headers["sec-websocket-key"]}${WEBSOCKET_GUID}`).digest("base64");
    socket.write(
      `HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`,
    );
    socket.once("data", (frame) => {
      const message = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
      socket.write(Buffer.from([0x81, message.length, ...message]));
    });
  },
);

/** Responds with the SHA-256 digest of its input, after the client half-closes the connection. */
const digestServer = createServer({ allowHalfOpen: true }, (socket) =>
  socket.pipe(createHash("sha256").setEncoding("hex")).pipe(socket),
);

const echoServer = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket));

const servers = [httpServer, digestServer, echoServer];
for (const server of servers) {
  server.on("connection", (socket) => socket.on("error", () => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
}
console.log(servers.map((server) => server.address().port).join(" "));
