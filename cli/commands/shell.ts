import { finished } from "node:stream/promises";
import { Tunnel } from "../../platform/network/tunnel.ts";
import { createApiClient } from "../connect.ts";
import { EXIT_CODES } from "../exit-codes.ts";

const getTerminalSize = () => ({ rows: process.stdout.rows || 24, columns: process.stdout.columns || 80 });

/** `berth shell`: connects this terminal to a shell in the sandbox, and exits with the shell's exit code. */
export async function openShellCommand(sessionId: string): Promise<never> {
  const { stdin, stdout, env } = process;
  const socket = await createApiClient().openTerminal(sessionId, { ...getTerminalSize(), term: env.TERM || undefined });
  let exitCode: number = EXIT_CODES.failed;
  const tunnel = new Tunnel(socket, (message) => {
    if (message.type === "exit") exitCode = message.exit_code;
  });
  stdout.on("resize", () => tunnel.sendControlMessage({ type: "resize", ...getTerminalSize() }));
  if (stdin.isTTY) stdin.setRawMode(true);
  stdin.pipe(tunnel).pipe(stdout);
  try {
    await finished(tunnel, { writable: false });
  } finally {
    if (stdin.isTTY) stdin.setRawMode(false);
  }
  // `process.exit` would discard buffered output.
  await new Promise((resolve) => stdout.write("", resolve));
  process.exit(exitCode);
}
