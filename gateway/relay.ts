import { once } from "node:events";
import { connect, type Socket } from "node:net";
import pRetry from "p-retry";
import { CONTROL_SOCKET_PATH } from "./constants.ts";

/** Every 25 ms for 10 s, because a gateway that has just started is not listening yet. */
const CONNECT_RETRY_OPTIONS = { retries: 400, minTimeout: 25, factor: 1 };

async function connectToController(): Promise<Socket> {
  const socket = connect(CONTROL_SOCKET_PATH);
  await once(socket, "connect");
  return socket;
}

/** Pipes stdin and stdout to the control socket, and exits when the socket closes. */
export async function runRelay(): Promise<void> {
  const socket = await pRetry(connectToController, CONNECT_RETRY_OPTIONS);
  for (const event of ["error", "close"]) socket.on(event, () => process.exit());
  process.stdin.pipe(socket).pipe(process.stdout);
}
