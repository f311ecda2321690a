import { createInterface } from "node:readline";

export type RpcMethods = Record<string, (...args: never[]) => unknown>;

/**
 * Serves `ContainerProgram.call` on stdin and stdout, with one JSON line for each request and response. The process
 * exits when stdin closes, so it cannot outlive its test.
 */
export function serveRpcMethods(methods: RpcMethods): void {
  createInterface({ input: process.stdin })
    .on("line", async (line) => {
      const { id, method, args }: { id: number; method: string; args: never[] } = JSON.parse(line);
      process.stdout.write(`${JSON.stringify({ id, result: await methods[method]?.(...args) })}\n`);
    })
    .on("close", () => process.exit());
}
