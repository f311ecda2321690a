import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import type { Berth } from "../../client/client.ts";
import { createValidationError, getErrorMessage } from "../../core/errors.ts";
import { Tunnel } from "../../platform/network/tunnel.ts";
import { createApiClient } from "../connect.ts";
import { FORWARD_PORTS_METADATA_KEY, MAX_PORT } from "../devcontainer/forward-ports.ts";
import { type JsonOption, printLine, printWarning } from "../output/print.ts";

/** Parses `PORT` or `LOCAL:PORT`. The local port 0 selects a free port. */
function parsePortMapping(mapping: string): { localPort: number; remotePort: number } {
  const [, localText, remoteText] = /^(?:(\d{1,5}):)?(\d{1,5})$/.exec(mapping) ?? [];
  const localPort = Number(localText ?? remoteText);
  const remotePort = Number(remoteText);
  if (!remotePort || Math.max(localPort, remotePort) > MAX_PORT)
    throw createValidationError(mapping, "must be PORT or LOCAL:PORT");
  return { localPort, remotePort };
}

/** Proxies one local connection to `remotePort` in the sandbox. Never rejects. */
async function proxyConnection(berth: Berth, sessionId: string, remotePort: number, socket: Socket): Promise<void> {
  socket.on("error", () => {});
  try {
    const tunnel = new Tunnel(await berth.openTunnel(sessionId, remotePort));
    socket.pipe(tunnel);
    socket.once("close", () => tunnel.destroy());
    // Either peer may disconnect at any time, which is not an error.
    await pipeline(tunnel, socket).catch(() => {});
  } catch (error) {
    printWarning(getErrorMessage(error));
    socket.destroy();
  }
}

/** `berth forward`: forwards local loopback ports to the sandbox. Defaults to the dev container's `forwardPorts`. */
export async function forwardPortsCommand(sessionId: string, portArgs: string[], { json }: JsonOption): Promise<void> {
  const berth = createApiClient();
  const { metadata } = await berth.sandbox(sessionId).get();
  const mappings = portArgs.length > 0 ? portArgs : metadata[FORWARD_PORTS_METADATA_KEY]?.split(" ");
  if (!mappings)
    throw createValidationError("ports", "at least one is required, because the session has no forwardPorts");
  for (const { localPort, remotePort } of mappings.map(parsePortMapping)) {
    const server = createServer(
      { allowHalfOpen: true, noDelay: true },
      (socket) => void proxyConnection(berth, sessionId, remotePort, socket),
    );
    await once(server.listen(localPort, "127.0.0.1"), "listening").catch((error) => {
      if (error.code !== "EADDRINUSE") throw error;
      throw new Error(`Local port ${localPort} is in use. Pass 0:${remotePort} to select a free port.`);
    });
    const { port: boundPort } = server.address() as AddressInfo;
    if (json) printLine(JSON.stringify({ local_port: boundPort, port: remotePort }));
    else printLine(`127.0.0.1:${boundPort} -> port ${remotePort} in ${sessionId}`);
  }
}
