import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { homedir } from "node:os";
import { Readable } from "node:stream";
import { STANDARD_PATH } from "../../../core/exec/context.ts";
import { formatCommandLine } from "../../../core/exec/shell-quoting.ts";
import type { MachineTransport } from "../machine/transport.ts";

/** Runs processes on the worker's machine, as its user. They do not inherit its environment, which holds Berth's keys. */
export const localTransport: MachineTransport = {
  async spawn(argv, { terminal = false } = {}) {
    const [program = "", ...args] = terminal
      ? ["script", "-qfc", `exec ${formatCommandLine(argv)}`, "/dev/null"]
      : argv;
    const env = { PATH: process.env.PATH ?? STANDARD_PATH, HOME: homedir(), LANG: process.env.LANG };
    // `detached` starts a new session, so the child does not receive the signals that stop the worker.
    const child = spawn(program, args, { env, cwd: homedir(), detached: true });
    await once(child, "spawn");
    const { stdin, stdout, stderr } = child;
    stdin.on("error", () => {});
    return {
      stdin,
      stdout,
      stderr,
      close() {
        for (const stream of [stdin, stdout, stderr]) stream.destroy();
      },
    };
  },

  async connect(port) {
    const socket = connect({ host: "localhost", port, autoSelectFamily: true, allowHalfOpen: true });
    if (!(await once(socket, "connect").then(Boolean, () => false))) return undefined;
    socket.on("error", () => {});
    return { stdin: socket, stdout: socket, stderr: Readable.from([]), close: () => socket.destroy() };
  },
};
