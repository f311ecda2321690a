import { connect } from "node:net";

/**
 * Pipes stdin and stdout to `port` on the first loopback address that accepts the connection, and then writes `+` to
 * stderr. Exits with code 1 if none accepts it. Runs in a sandbox's network namespace.
 */
export function runTunnel(port: number, [host = "", ...remainingHosts]: string[] = ["127.0.0.1", "::1"]): void {
  const socket = connect({ host, port, allowHalfOpen: true, noDelay: true });
  const tryNextHost = () => (remainingHosts.length > 0 ? runTunnel(port, remainingHosts) : process.exit(1));
  socket.once("error", tryNextHost).once("connect", () => {
    process.stderr.write("+");
    // The engine reports a process's exit but not the end of its stdout, so exit when the server closes its side.
    const flushAndExit = () => process.stdout.write("", () => process.exit());
    socket.off("error", tryNextHost).on("error", flushAndExit).on("end", flushAndExit);
    process.stdout.on("error", () => process.exit());
    process.stdin.pipe(socket).pipe(process.stdout);
  });
}
