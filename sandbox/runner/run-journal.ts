import { BERTH_DIR, RUN_JOURNAL_DIR } from "../../core/exec/paths.ts";
import { generateRandomHex } from "../../platform/crypto.ts";
import { encodePrintfFormat } from "../shell-scripts.ts";
import { Run } from "./run.ts";
import type { ShellChannel, ShellResponse } from "./shell-channel.ts";

/** The directory on a sandbox's disk for inputs that are too large for the run journal's tmpfs. */
export const SPOOL_DIR = `${BERTH_DIR}/spool`;

const BATCH_SIZE = 16;
const DELETE_DELAY_MS = 100;

/**
 * Creates and deletes the runs in a sandbox's run journal, through one shell channel. Starting a process dominates the
 * cost, so run directories are created and deleted in batches.
 */
export class RunJournal {
  readonly #channel: ShellChannel;
  readonly #resolvePath: (path: string) => string;
  readonly #releasedRuns: Run[] = [];
  #preallocatedRunIds: string[] = [];
  #deleteTimer: NodeJS.Timeout | undefined;

  constructor(channel: ShellChannel, resolvePath: (path: string) => string) {
    this.#channel = channel;
    this.#resolvePath = resolvePath;
  }

  /** Returns a handle for the run, without checking that it exists. */
  getRun(runId: string): Run {
    const paths = {
      directory: this.#resolvePath(`${RUN_JOURNAL_DIR}/${runId}`),
      spoolPath: this.#resolvePath(`${SPOOL_DIR}/${runId}`),
    };
    return new Run(this.#channel, runId, paths, (run) => this.#scheduleDeletion(run));
  }

  /** Creates an unclaimed run. If two attempts fail, returns the response of the request that failed. */
  async createRun(script: Buffer, stdin: Buffer): Promise<Run | ShellResponse> {
    const formats = [script, stdin].map(encodePrintfFormat);
    const result = await this.#tryCreateRun(formats);
    if (result instanceof Run) return result;
    // The journal may have been wiped since the directories were preallocated.
    this.#preallocatedRunIds = [];
    return this.#tryCreateRun(formats);
  }

  async #tryCreateRun(formats: string[]): Promise<Run | ShellResponse> {
    const preallocating = this.#preallocatedRunIds.length === 0 ? this.#preallocateRuns() : undefined;
    const run = this.getRun(this.#preallocatedRunIds.pop() ?? "");
    const creating = this.#channel.runInMainShell("berth_create_run", run.directory, ...formats);
    const [preallocation, creation] = await Promise.all([preallocating, creating]);
    if (creation.exitCode === 0) return run;
    return preallocation?.exitCode ? preallocation : creation;
  }

  #preallocateRuns(): Promise<ShellResponse> {
    this.#preallocatedRunIds = Array.from({ length: BATCH_SIZE }, () => generateRandomHex());
    const directories = this.#preallocatedRunIds.map((runId) => this.getRun(runId).directory);
    return this.#channel.runInSubshell("berth_preallocate_runs", ...directories);
  }

  #scheduleDeletion(run: Run): void {
    if (this.#releasedRuns.push(run) >= BATCH_SIZE) this.#deleteReleasedRuns();
    else this.#deleteTimer ??= setTimeout(() => this.#deleteReleasedRuns(), DELETE_DELAY_MS);
  }

  /** If the channel has closed, the runs are not deleted, which costs a little memory until the sandbox ends. */
  #deleteReleasedRuns(): void {
    clearTimeout(this.#deleteTimer);
    this.#deleteTimer = undefined;
    const paths = this.#releasedRuns.splice(0).flatMap(({ directory, spoolPath }) => [directory, spoolPath]);
    this.#channel.runInSubshell("berth_delete_runs", ...paths).catch(() => {});
  }
}
