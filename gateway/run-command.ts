import { execFile } from "node:child_process";
import { MiB } from "../core/limits.ts";

const MAX_OUTPUT_BYTES = 64 * MiB;

/** Runs a network tool such as `ip` or `nft` with `inputLines` on its stdin, and returns its stdout. */
export function runNetworkCommand([program = "", ...args]: string[], inputLines: string[] = []): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { maxBuffer: MAX_OUTPUT_BYTES }, (error, stdout, stderr) =>
      error ? reject(new Error(`${program}: ${stderr.trim() || error.message}`)) : resolve(stdout),
    );
    // Ignore EPIPE: the callback reports a program that exits before it has read its input.
    child.stdin?.on("error", () => {}).end(`${inputLines.join("\n")}\n`);
  });
}
