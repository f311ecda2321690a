/**
 * Entry point of the gateway program. The first argument selects the mode:
 * - `serve`: the container's main process. It is privileged and reads no sandbox traffic.
 * - `filter`: a child of `serve`. It reads sandbox traffic and is unprivileged.
 * - `relay`: connects a worker to `serve`.
 * - `tunnel PORT`: connects a worker to a port in a sandbox.
 *
 * Each mode loads only its own modules, because `relay` and `tunnel` start often.
 */
const [mode, port] = process.argv.slice(2);
if (mode === "relay") void import("./relay.ts").then(({ runRelay }) => runRelay());
else if (mode === "tunnel") void import("./tunnel.ts").then(({ runTunnel }) => runTunnel(Number(port)));
else if (mode === "filter") void import("./filter/filter.ts").then(({ runFilter }) => runFilter());
else void import("./controller.ts").then(({ runController }) => runController());

export {};
