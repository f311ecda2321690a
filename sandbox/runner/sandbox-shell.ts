import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { DisconnectedError, getErrorMessage, SessionFailureError, StoreUnavailableError } from "../../core/errors.ts";
import { buildCommandEnv, type ExecContext, ROOT_USER, type UserAccount } from "../../core/exec/context.ts";
import { EXPORTS_DIR, type ExportFile } from "../../core/exec/env-files.ts";
import type { ShellArgument } from "../../core/exec/shell-quoting.ts";
import { KiB } from "../../core/limits.ts";
import type { Env } from "../../core/plan/spec.ts";
import { hasDiskFullMessage } from "../../core/session/failure-diagnosis.ts";
import type { ProcessStreams, SpawnOptions } from "../provider.ts";
import { loadShellScript } from "../shell-scripts.ts";
import { readStreamTail, waitForFirstOutput } from "../streams.ts";
import { Run } from "./run.ts";
import { RunJournal } from "./run-journal.ts";
import { ChannelClosedError, ShellChannel, type ShellResponse } from "./shell-channel.ts";

/** A command's stdin. A buffer or a small stream is stored in the run journal; a large stream is spooled to disk. */
export type CommandInput = Buffer | StreamInput;

interface StreamInput {
  /** In bytes. */
  size: number;
  open(): Readable;
}

type SpawnFunction = (argv: string[], options?: SpawnOptions) => Promise<ProcessStreams>;

const SHELL_PATH = "/bin/sh";
/** The scripts that define the functions available on the channel. */
const LIBRARY_SCRIPTS = ["runner", "output", "signals", "queries", "directories", "registries", "file-transfer"];

/** Up to this size, sending an input over the channel is faster than spawning a process to receive it. */
const MAX_INLINE_INPUT_BYTES = 64 * KiB;
const MAX_ERROR_OUTPUT_LENGTH = 500;

function throwInputReadError(cause: unknown): never {
  if (cause instanceof StoreUnavailableError) throw cause;
  throw new SessionFailureError("internal_error", "the file's stored body is missing or corrupt");
}

function createCommandFailure(action: string, output: string): SessionFailureError {
  return new SessionFailureError(
    hasDiskFullMessage(output) ? "disk_full" : "command_failed",
    `could not ${action}: ${output.trim().slice(-MAX_ERROR_OUTPUT_LENGTH)}`,
  );
}

/** Runs commands in one sandbox as one user: short ones on a shell channel, and detached ones as runs. */
export class SandboxShell {
  readonly account: UserAccount;
  /** Starts a separate process as this user. */
  readonly spawn: SpawnFunction;
  /** Every path under `/workspace` or `BERTH_DIR` must be mapped by this before it is sent to the sandbox. */
  readonly resolvePath: (path: string) => string;
  /** Checksums of /etc/passwd and /etc/group, from which the engine read the user's IDs. Undefined for root. */
  readonly #accountChecksums: string | undefined;
  readonly #channel: ShellChannel;
  readonly #journal: RunJournal;

  private constructor(
    account: UserAccount,
    accountChecksums: string | undefined,
    channel: ShellChannel,
    spawn: SpawnFunction,
    resolvePath: (path: string) => string,
  ) {
    this.account = account;
    this.spawn = spawn;
    this.resolvePath = resolvePath;
    this.#accountChecksums = accountChecksums;
    this.#channel = channel;
    this.#journal = new RunJournal(channel, resolvePath);
  }

  /** Opens a shell for `user`, on `initialShell` if there is one. Throws `user_unavailable` for an unknown user. */
  static async open(
    user: string,
    spawn: SpawnFunction,
    resolvePath: (path: string) => string,
    initialShell?: ProcessStreams,
  ): Promise<SandboxShell> {
    try {
      const streams = initialShell ?? (await spawn([SHELL_PATH]));
      const channel = new ShellChannel(streams, LIBRARY_SCRIPTS.map(loadShellScript).join("\n"));
      const { output } = await channel.runInMainShell("berth_print_account");
      const [uid, gid, name, home = ""] = output.toString().split("\n");
      const account = { uid: Number(uid), gid: Number(gid), name, home };
      const checksums = user === ROOT_USER ? undefined : await channel.runInSubshell("berth_print_account_checksums");
      return new SandboxShell(account, checksums?.output.toString(), channel, spawn, resolvePath);
    } catch (error) {
      // Docker 20.10 reports an unknown user on the process's stdout. Docker 28 rejects the exec request.
      const engineMessage = error instanceof ChannelClosedError ? error.partialOutput : getErrorMessage(error);
      if (!/unable to find (user|group)|no matching entries/.test(engineMessage)) throw error;
      throw new SessionFailureError(
        "user_unavailable",
        `the image has no user ${user}; create it in dockerfile_commands, or use a numeric ID`,
      );
    }
  }

  get isClosed(): boolean {
    return this.#channel.isClosed;
  }

  /** The user's `uid:gid`, as `chown` takes it. */
  get owner(): string {
    return `${this.account.uid}:${this.account.gid}`;
  }

  close(): void {
    this.#channel.close();
  }

  /** Returns true if a new shell for this user could get different IDs or groups. */
  async isAccountStale(): Promise<boolean> {
    if (this.#accountChecksums === undefined) return false;
    return this.#accountChecksums !== (await this.readOutput("berth_print_account_checksums"));
  }

  /** Returns a handle for the run, without checking that it exists. */
  getRun(runId: string): Run {
    return this.#journal.getRun(runId);
  }

  /** Writes a new run with its script and stdin to the run journal, without starting it. */
  async createRun(script: string, stdin: CommandInput = Buffer.alloc(0)): Promise<Run> {
    const isSmallStream = !Buffer.isBuffer(stdin) && stdin.size <= MAX_INLINE_INPUT_BYTES;
    const input = isSmallStream ? await buffer(stdin.open()).catch(throwInputReadError) : stdin;
    const inlineInput = Buffer.isBuffer(input) ? input : Buffer.alloc(0);
    const result = await this.#journal.createRun(Buffer.from(`${script}\n`), inlineInput);
    if (!(result instanceof Run)) throw createCommandFailure("write to the run journal", result.output.toString());
    if (!Buffer.isBuffer(input)) await this.#spoolInput(result, input);
    return result;
  }

  /** Builds a command's environment, including earlier steps' exports. `exportName` names its own export files. */
  async buildEnvironment(context: ExecContext, exportName: string): Promise<Env> {
    const files = await this.#readExportFiles("berth_print_exports", "");
    return buildCommandEnv(context, this.account, files, this.resolvePath(`${EXPORTS_DIR}/${exportName}`));
  }

  /** Makes the files that a step wrote to `$BERTH_ENV` and `$BERTH_PATH` readable by all users, and returns them. */
  publishExports(exportName: string): Promise<ExportFile[]> {
    return this.#readExportFiles("berth_publish_exports", exportName);
  }

  /** Runs a short command on the channel. Later requests wait for it. */
  runCommand(...argv: ShellArgument[]): Promise<ShellResponse> {
    return this.#channel.runInSubshell(...argv);
  }

  /** Runs a short command and returns its output, regardless of its exit code. */
  async readOutput(...argv: ShellArgument[]): Promise<string> {
    return (await this.runCommand(...argv)).output.toString();
  }

  /** Runs a short command and returns true if it exits with code 0. */
  async testCommand(...argv: ShellArgument[]): Promise<boolean> {
    return (await this.runCommand(...argv)).exitCode === 0;
  }

  /** Runs a short, idempotent command. If it fails, throws `SessionFailureError` with "could not `action`". */
  async runOrThrow(action: string, ...argv: ShellArgument[]): Promise<void> {
    const { exitCode, output } = await this.runCommand(...argv);
    if (exitCode !== 0) throw createCommandFailure(action, output.toString());
  }

  async #readExportFiles(functionName: string, namePrefix: string): Promise<ExportFile[]> {
    const pathPrefix = `${this.resolvePath(EXPORTS_DIR)}/${namePrefix}`;
    const { output } = await this.#channel.runInMainShell(functionName, pathPrefix);
    const [, ...records] = output.toString().split("\0");
    return records
      .map((record) => ({ name: record.slice(0, record.indexOf("\n")), text: record.slice(record.indexOf("\n") + 1) }))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Copies `input` to the run's spool file. Releases the run if the copy fails. */
  async #spoolInput(run: Run, { size, open }: StreamInput): Promise<void> {
    const args = [run.spoolPath, String(size), `${run.directory}/stdin`];
    const streams = await this.spawn([SHELL_PATH, "-c", loadShellScript("spool-stdin"), "spool", ...args]);
    const outputPromise = Promise.all([readStreamTail(streams.stdout), readStreamTail(streams.stderr)]);
    await waitForFirstOutput(streams.stdout);
    const body = open();
    let readError: unknown;
    body.once("error", (error) => {
      if (!streams.stdin.destroyed) readError = error;
    });
    // Write errors are ignored: when the disk is full, the script stops reading and reports that on stderr.
    pipeline(body, streams.stdin).catch(() => {});
    const [stdout, stderr] = await outputPromise;
    streams.close();
    if (stdout === "\nstored\n" && !readError) return;
    run.release();
    if (readError) throwInputReadError(readError);
    throw stderr
      ? createCommandFailure("copy the file", stderr)
      : new DisconnectedError(`the connection to the sandbox closed while copying ${size} bytes`);
  }
}
