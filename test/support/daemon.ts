import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { EnvOverrides } from "./processes.ts";
import { waitUntil } from "./wait.ts";

/** Returns true once a daemon is ready. `output` is its stdout and stderr since the latest start. */
type ReadinessCheck = (output: string) => Promise<boolean> | boolean;

/** A long-running child process that a test can stop and restart. Changes to `argv` and `env` apply at the next start. */
export class Daemon {
  /** The stdout and stderr of all its starts. */
  output = "";
  argv: string[];
  env: EnvOverrides;
  readonly #isReady: ReadinessCheck;
  #child: ChildProcess | undefined;

  constructor(argv: string[], env: EnvOverrides, isReady: ReadinessCheck) {
    this.argv = argv;
    this.env = env;
    this.#isReady = isReady;
  }

  get pid(): number | undefined {
    return this.isRunning ? this.#child?.pid : undefined;
  }

  get isRunning(): boolean {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }

  /** Spawns the process without waiting until it is ready. */
  launch(): void {
    const [program = "", ...args] = this.argv;
    this.#child = spawn(program, args, { env: { ...process.env, ...this.env }, stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [this.#child.stdout, this.#child.stderr])
      stream?.on("data", (chunk) => (this.output += chunk));
  }

  /** Spawns the process and waits until it is ready. Throws, with its output, if it exits first. */
  async start(timeoutMs?: number): Promise<this> {
    const outputOffset = this.output.length;
    const commandLine = this.argv.join(" ");
    this.launch();
    const isReadyOrExited = () => !this.isRunning || this.#isReady(this.output.slice(outputOffset));
    await waitUntil(`${commandLine} is ready`, isReadyOrExited, timeoutMs);
    if (!this.isRunning) throw new Error(`${commandLine} exited:\n${this.output.slice(outputOffset)}`);
    return this;
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal);
  }

  /** Sends `signal` and waits for the exit. Returns the exit code, or null if a signal ended the process. */
  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<number | null> {
    if (this.#child && this.isRunning) {
      this.sendSignal(signal);
      await once(this.#child, "exit");
    }
    return this.#child?.exitCode ?? null;
  }
}
