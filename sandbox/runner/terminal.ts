import { formatCommandLine } from "../../core/exec/shell-quoting.ts";
import type { Env } from "../../core/plan/spec.ts";
import { loadShellScript } from "../shell-scripts.ts";
import type { SandboxShell } from "./sandbox-shell.ts";

export interface TerminalSize {
  rows: number;
  columns: number;
}

/**
 * Starts an interactive shell on a terminal. `env` is passed in a script that deletes itself, so the values appear in
 * no process list.
 */
export async function openTerminal(shell: SandboxShell, cwd: string, env: Env, { rows, columns }: TerminalSize) {
  const assignments = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const run = await shell.createRun(`${formatCommandLine(["export", ...assignments])}\n${loadShellScript("terminal")}`);
  const argv = ["/bin/sh", `${run.directory}/script`, shell.resolvePath(cwd), String(rows), String(columns)];
  const pipe = await shell.spawn(argv, { terminal: true });
  pipe.stderr.resume();
  return {
    pipe,

    async resize(size: TerminalSize): Promise<void> {
      await shell.runCommand("berth_resize_terminal", run.directory, size.rows, size.columns);
    },

    /** Returns undefined if the shell has no recorded exit. */
    async getExitCode(): Promise<number | undefined> {
      const state = await run.getState();
      return typeof state === "string" ? undefined : state.code;
    },

    /** Closes the streams and sends SIGHUP. Closing the streams alone would leave the shell running. */
    async hangUp(): Promise<void> {
      pipe.close();
      await shell.runCommand("berth_hang_up_terminal", run.directory);
      run.release();
    },
  };
}
