/**
 * Proxies one TCP connection from a limited sandbox. The filter resolves the requested host and connects to it itself,
 * so the destination address that the client chose grants no access.
 */
import type { Socket } from "node:net";
import { WEB_PORTS } from "../../core/network/host-rules.ts";
import { formatNetworkDenial, type NetworkDenial } from "../../core/network/policy.ts";
import { type ConnectionPreamble, MAX_PREAMBLE_BYTES, parsePreamble } from "./preamble.ts";
import type { SandboxFilterState } from "./sandbox-state.ts";
import { connectUpstream } from "./upstream-connection.ts";

const MAX_QUEUED_BYTES = 128 * 1024;
const PREAMBLE_TIMEOUT_MS = 30_000;
/** Outside `WEB_PORTS`, a client that sends nothing for this long to a disallowed host is waiting for a greeting. */
const IDLE_CLIENT_TIMEOUT_MS = 1000;
/** The preamble is parsed again after each chunk, so this limits the CPU time that one client can use. */
const MAX_PREAMBLE_CHUNKS = 256;

/** Reads from `client` until its preamble is no longer `incomplete`, and leaves it paused. `bytes` is all it read. */
function readPreamble(client: Socket): Promise<{ preamble: ConnectionPreamble; bytes: Buffer }> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0);
    let chunkCount = 0;
    const finishReading = (preamble: ConnectionPreamble) => {
      client.pause().off("data", onData).off("end", onEnd).off("close", onEnd);
      resolve({ preamble, bytes });
    };
    const onEnd = () => finishReading({ kind: bytes.length > 0 ? "malformed" : "other" });
    const onData = (chunk: Buffer) => {
      bytes = Buffer.concat([bytes, chunk]);
      const preamble = parsePreamble(bytes);
      if (preamble.kind !== "incomplete") finishReading(preamble);
      else if (bytes.length >= MAX_PREAMBLE_BYTES || ++chunkCount > MAX_PREAMBLE_CHUNKS)
        finishReading({ kind: "malformed" });
    };
    client.on("data", onData).on("end", onEnd).on("close", onEnd);
  });
}

/** Sends an HTTP client an error response, and resets the connection of any other client. */
function rejectConnection(client: Socket, preamble: ConnectionPreamble, status: string, message: string): void {
  if (preamble.kind !== "http") return void client.resetAndDestroy();
  const headers = `Content-Type: text/plain\r\nContent-Length: ${message.length + 1}\r\nConnection: close`;
  client.resume().end(`HTTP/1.1 ${status}\r\n${headers}\r\n\r\n${message}\n`);
}

/** Forwards `bytes` and the client's later data to `server`. For plain HTTP, only the first request is forwarded. */
function forwardToServer(client: Socket, server: Socket, preamble: ConnectionPreamble, bytes: Buffer): void {
  let remainingBytes = preamble.kind === "http" ? preamble.bodyBytes : Number.POSITIVE_INFINITY;
  const forwardChunk = (chunk: Buffer) => {
    const part = chunk.subarray(0, Math.min(remainingBytes, chunk.length));
    remainingBytes -= part.length;
    if (part.length > 0) server.write(part);
    // The result of `write` would signal backpressure after every chunk, even one that the kernel accepted at once.
    if (server.writableLength > MAX_QUEUED_BYTES) client.pause();
  };
  server.on("drain", () => client.resume());
  client.on("data", forwardChunk).resume();
  if (preamble.kind === "http") server.write(preamble.head);
  forwardChunk(preamble.kind === "http" ? bytes.subarray(preamble.length) : bytes);
  if (client.readableEnded) server.end();
  else client.once("end", () => server.end());
}

async function authorizeAndForward(
  sandbox: SandboxFilterState,
  client: Socket,
  redirectAddress: string,
  port: number,
): Promise<void> {
  const preamblePromise = readPreamble(client);
  const preambleTimer = setTimeout(() => client.destroy(), PREAMBLE_TIMEOUT_MS);
  client.once("close", () => clearTimeout(preambleTimer));

  // Outside `WEB_PORTS` the server may send first, so find the host by its address and connect without a preamble.
  const isWebPort = WEB_PORTS.includes(port);
  const earlyDestination = isWebPort ? undefined : await sandbox.findDestinationHost(redirectAddress, port);
  let server =
    earlyDestination && sandbox.authorizeConnection(client, earlyDestination.host)
      ? await connectUpstream([earlyDestination.address], port, client)
      : undefined;
  if (server) clearTimeout(preambleTimer);
  else if (!isWebPort) setTimeout(() => client.bytesRead === 0 && client.destroy(), IDLE_CLIENT_TIMEOUT_MS);

  const { preamble, bytes } = await preamblePromise;
  const denyConnection = (denial: NetworkDenial) => {
    server?.destroy();
    const message = `This sandbox's network policy denies ${formatNetworkDenial(denial)}.`;
    rejectConnection(client, preamble, "403 Forbidden", message);
  };
  let host = "host" in preamble ? preamble.host : undefined;
  if (!host && preamble.kind !== "malformed") {
    // Without a host name, a connection to `WEB_PORTS` is allowed only if the policy lists the address itself.
    const destination = earlyDestination ?? (await sandbox.findDestinationHost(redirectAddress, port));
    if (destination && (!isWebPort || destination.host === destination.address)) host = destination.host;
  }
  if (!host) {
    sandbox.reportDeniedRedirect(redirectAddress, port);
    return void client.resetAndDestroy();
  }
  if (!sandbox.authorizeConnection(client, host)) {
    const denial: NetworkDenial = { host, port, reason: "not_allowed" };
    sandbox.reportDenial(denial);
    return denyConnection(denial);
  }

  try {
    if (!server) {
      const addresses = await sandbox.resolveAllowedAddresses(host, port);
      // `resolveAllowedAddresses` has already reported this denial.
      if (!addresses) return denyConnection({ host, port, reason: "forbidden_address" });
      server = await connectUpstream(addresses, port, client);
    }
  } catch {
    const message = `${host}:${port} is allowed, but could not be reached.`;
    return rejectConnection(client, preamble, "502 Bad Gateway", message);
  }
  clearTimeout(preambleTimer);
  forwardToServer(client, server, preamble, bytes);
}

/** Checks a redirected connection against the sandbox's policy, and proxies or rejects it. */
export function proxyConnection(sandbox: SandboxFilterState, client: Socket): void {
  const { localAddress = "", localPort = 0 } = client;
  client.on("error", () => {});
  if (!sandbox.addConnection(client, localPort)) return void client.destroy();
  authorizeAndForward(sandbox, client, localAddress, localPort).catch(() => client.destroy());
}
