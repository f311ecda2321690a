import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

/**
 * Returns an unused TCP port on 127.0.0.1. It is below the kernel's ephemeral port range, so no outgoing connection
 * takes it while its server restarts.
 */
export async function findFreePort(): Promise<number> {
  for (;;) {
    const port = randomInt(10_000, 30_000);
    const server = createServer().listen(port, "127.0.0.1");
    const isFree = await once(server, "listening").then(Boolean, () => false);
    if (!isFree) continue;
    await once(server.close(), "close");
    return port;
  }
}
