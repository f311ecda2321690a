import { once } from "node:events";
import { connect, type Socket } from "node:net";

const CONNECT_TIMEOUT_MS = 5000;
const KEEP_ALIVE_DELAY_MS = 60_000;

/** Each connection has its own read buffer, which doubles whenever a read fills it. */
const INITIAL_BUFFER_BYTES = 16 * 1024;
const MAX_BUFFER_BYTES = 512 * 1024;

async function connectToAddress(address: string, port: number, client: Socket): Promise<Socket> {
  let buffer = Buffer.allocUnsafeSlow(INITIAL_BUFFER_BYTES);
  let isPaused = false;
  const resumeIfFlushed = () => {
    if (!isPaused || client.writableLength > 0) return;
    isPaused = false;
    server.resume();
  };
  // The buffer is reused to avoid an allocation per read, so reading pauses until the client's socket has flushed it.
  const forwardToClient = (byteCount: number) => {
    client.write(buffer.subarray(0, byteCount), resumeIfFlushed);
    if (byteCount === buffer.length && byteCount < MAX_BUFFER_BYTES) buffer = Buffer.allocUnsafeSlow(2 * byteCount);
    isPaused = client.writableLength > 0;
    return !isPaused;
  };
  const options = {
    // An explicit bind allows the filter to listen later on the port that this connection has as its source port.
    localAddress: "0.0.0.0",
    allowHalfOpen: true,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: KEEP_ALIVE_DELAY_MS,
  };
  const server = connect({
    host: address,
    port,
    ...options,
    onread: { buffer: () => buffer, callback: forwardToClient },
  });
  using _timer = setTimeout(
    () => server.destroy(new Error(`connecting to ${address}:${port} timed out after ${CONNECT_TIMEOUT_MS} ms`)),
    CONNECT_TIMEOUT_MS,
  );
  await once(server, "connect");
  return server;
}

/** Connects to the first of `addresses` that accepts the connection, and forwards all that it sends to `client`. */
export async function connectUpstream(addresses: string[], port: number, client: Socket): Promise<Socket> {
  for (const address of addresses) {
    const server = await connectToAddress(address, port, client).catch(() => undefined);
    if (client.destroyed) {
      server?.destroy();
      break;
    }
    if (!server) continue;
    client.once("close", () => server.destroy());
    return server.on("end", () => client.end()).on("error", () => client.destroyed || client.resetAndDestroy());
  }
  throw new Error(`could not connect to port ${port} on any of [${addresses.join(", ")}]`);
}
