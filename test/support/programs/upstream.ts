/**
 * A mock upstream server for cached stages. It serves the files in `/srv`, and `/checkpoint/NAME` endpoints that count
 * their requests and can block or fail them.
 */
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type ServerResponse } from "node:http";
import { serveRpcMethods } from "./rpc.ts";

/** `pass` responds with 200, `fail` with 404, and `hold` delays the response until the mode changes. */
export type CheckpointMode = "pass" | "hold" | "fail";

interface Checkpoint {
  mode: CheckpointMode;
  requestCount: number;
  pendingResponses: ServerResponse[];
}

const checkpoints = new Map<string, Checkpoint>();

const getCheckpoint = (name: string) =>
  checkpoints.getOrInsert(name, { mode: "pass", requestCount: 0, pendingResponses: [] });

function flushResponses({ mode, pendingResponses }: Checkpoint): void {
  if (mode === "hold") return;
  for (const response of pendingResponses.splice(0)) response.writeHead(mode === "pass" ? 200 : 404).end();
}

const server = createServer((request, response) => {
  const { pathname } = new URL(request.url ?? "", "http://upstream");
  const [, name] = /^\/checkpoint\/(.+)/.exec(pathname) ?? [];
  if (name) {
    const checkpoint = getCheckpoint(name);
    checkpoint.requestCount++;
    checkpoint.pendingResponses.push(response);
    flushResponses(checkpoint);
  } else {
    readFile(`/srv${pathname}`).then(
      (bytes) => response.end(bytes),
      () => response.writeHead(404).end(),
    );
  }
});

const methods = {
  start: async () => void (await once(server.listen(80), "listening")),
  setMode(name: string, mode: CheckpointMode) {
    const checkpoint = getCheckpoint(name);
    checkpoint.mode = mode;
    flushResponses(checkpoint);
  },
  getRequestCount: (name: string) => getCheckpoint(name).requestCount,
};

export type UpstreamMethods = typeof methods;
serveRpcMethods(methods);
