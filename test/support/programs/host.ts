/** A mock host that records every TCP connection, HTTP request and UDP datagram that it receives. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { createServer, type Server, type Socket } from "node:net";
import { serveRpcMethods } from "./rpc.ts";

export interface TrafficRecord {
  kind: "connection" | "request" | "datagram";
  port: number;
  sourcePort: number;
  /** The host and path of a request, or the content of a datagram. */
  text: string;
}

const ONE_MIB = Buffer.alloc(1 << 20);
const traffic: TrafficRecord[] = [];
let hostName = "";

function recordTraffic(kind: TrafficRecord["kind"], { localPort = 0, remotePort = 0 }: Partial<Socket>, text = "") {
  traffic.push({ kind, port: localPort, sourcePort: remotePort, text });
}

async function handleRequest(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
  recordTraffic("request", request.socket, `${request.headers.host}${request.url}`);
  const { pathname, searchParams } = new URL(request.url ?? "", "http://host");
  if (pathname === "/redirect") {
    response.writeHead(302, { location: searchParams.get("to") ?? "" }).end();
  } else if (pathname === "/drip") {
    const timer = setInterval(() => response.write("drip\n"), 50);
    response.on("close", () => clearInterval(timer));
  } else if (pathname === "/download") {
    const sizeMib = Number(searchParams.get("mib"));
    response.setHeader("content-length", sizeMib * ONE_MIB.length);
    for (let sentMib = 0; sentMib < sizeMib; sentMib++) if (!response.write(ONE_MIB)) await once(response, "drain");
    response.end();
  } else if (pathname === "/upload") {
    let byteCount = 0;
    request.on("data", (chunk) => (byteCount += chunk.length)).on("end", () => response.end(`${byteCount}\n`));
  } else {
    response.end(`${hostName}\n`);
  }
}

function sendBannerAndEcho(socket: Socket): void {
  socket.on("error", () => {}).write(`${hostName}\n`);
  socket.pipe(socket);
}

async function startListening(server: Server, port: number): Promise<void> {
  server.on("connection", (socket) => recordTraffic("connection", socket));
  await once(server.listen(port), "listening");
}

const methods = {
  /**
   * Listens for HTTP on ports 80 and 8080, HTTPS on 443, TCP with a server banner on 2525, and UDP on 443. Each
   * responds with `name`. `pem` contains the TLS key and certificate.
   */
  async start(name: string, pem: string) {
    hostName = name;
    const udpSocket = createSocket("udp4", (message, peer) => {
      recordTraffic("datagram", { localPort: 443, remotePort: peer.port }, String(message));
      udpSocket.send(`${hostName}\n`, peer.port, peer.address);
    });
    await Promise.all([
      startListening(http.createServer(handleRequest), 80),
      startListening(http.createServer(handleRequest), 8080),
      startListening(https.createServer({ key: pem, cert: pem }, handleRequest), 443),
      startListening(createServer(sendBannerAndEcho), 2525),
      once(udpSocket.bind(443), "listening"),
    ]);
  },
  /** Returns the recorded traffic and clears it. */
  takeTraffic: () => traffic.splice(0),
};

export type HostMethods = typeof methods;
serveRpcMethods(methods);
