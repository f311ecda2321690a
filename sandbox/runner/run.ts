import { KiB, MAX } from "../../core/limits.ts";
import { getPartialMatchLength } from "../../core/masking/partial-match.ts";
import type { Env } from "../../core/plan/spec.ts";
import type { ExitStatus } from "../../core/session/failure-diagnosis.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import type { ShellChannel } from "./shell-channel.ts";

const MIN_POLL_INTERVAL_MS = 50;
/** Limits the worker's load. A command that prints faster than this loses the middle of its output. */
const MAX_READ_BYTES_PER_MS = 8 * KiB;
const END_MARKER_TIMEOUT_MS = 5000;
/** More reads than a run's retained output needs. It bounds the work for a command that never stops printing. */
const MAX_CONSECUTIVE_READS = 16;
/** A read that consumes fewer bytes than this has reached the current end of the output. */
const SHORT_READ_BYTES = 32 * KiB;

/** How to start a run's command. */
export interface LaunchOptions {
  /**
   * The interpreter for the run's script. `strict` is `bash -eo pipefail` or, without bash, `sh -e`; `plain` is bash or
   * sh; `posix` is sh. With `none` there is no script, and `args` is the program and its arguments.
   */
  shell: "strict" | "plain" | "posix" | "none";
  args: string[];
  cwd: string;
  env: Env;
  /** Null for no timeout. */
  timeoutSeconds: number | null;
  /** Whether to record stderr separately. By default it is merged into stdout, in write order. */
  splitStreams?: boolean;
  /** Whether to start the command again each time that it exits. */
  restart?: boolean;
  /** The minimum number of bytes that the run journal retains from the end of each stream. */
  retainedBytes?: number;
}

export type OutputStreamName = "out" | "err";

/** A part of a run's stdout or stderr. */
export interface OutputChunk {
  /** The chunk's byte offset in the stream. It exceeds the requested offset if older output was dropped. */
  offset: number;
  /** The bytes, decoded as latin1. */
  text: string;
  /** True if the command wrote nothing after this chunk. */
  isLast: boolean;
}

/** Consumes one output stream of a run, in order. */
export interface OutputSink {
  /** The byte offset to read from next. `write` advances it past the bytes that it consumed. */
  offset: number;
  write(chunk: OutputChunk): Promise<void>;
}

/**
 * `unclaimed`: the command has not started. `claimed`: it has started and has no recorded exit. `missing`: the state
 * file was deleted, or the run was stopped before it started.
 */
export type RunState = "unclaimed" | "claimed" | "missing" | ExitStatus;

/** A handle for an entry in a sandbox's run journal, whose command starts at most once. See `scripts/runner.sh`. */
export class Run {
  readonly id: string;
  readonly directory: string;
  /** The file on the sandbox's disk that holds a large input. */
  readonly spoolPath: string;
  readonly #channel: ShellChannel;
  readonly #onRelease: (run: Run) => void;
  /** Ends each stream. Its format is fixed, because a worker reads runs that another release started. */
  readonly #endMarker: string;
  #lastReadBytes = 0;

  constructor(
    channel: ShellChannel,
    id: string,
    paths: { directory: string; spoolPath: string },
    onRelease: (run: Run) => void,
  ) {
    this.id = id;
    this.directory = paths.directory;
    this.spoolPath = paths.spoolPath;
    this.#channel = channel;
    this.#onRelease = onRelease;
    this.#endMarker = `berth-end-${id}`;
  }

  /** Starts the command. Does nothing unless the run is unclaimed. */
  async start(options: LaunchOptions): Promise<void> {
    await this.#channel.runInMainShell(
      "berth_start_run",
      this.directory,
      this.#endMarker,
      options.timeoutSeconds ?? 0,
      options.splitStreams ? "split" : "merged",
      options.restart ? "yes" : "no",
      options.cwd,
      options.shell,
      options.retainedBytes ?? MAX.outputBytes,
      ...Object.entries(options.env).map(([name, value]) => `${name}=${value}`),
      "--",
      ...options.args,
    );
  }

  async getState(): Promise<RunState> {
    const { exitCode, output } = await this.#channel.runInMainShell("berth_print_state", this.directory);
    if (exitCode !== 0) throw new Error(`could not read the state of run ${this.id}: exit code ${exitCode}`);
    const records = output.toString("latin1");
    if (records === "unclaimed\n") return "unclaimed";
    const code = /^exit (\d{1,3})$/m.exec(records)?.[1];
    if (code === undefined) return records.startsWith("issued") ? "claimed" : "missing";
    return {
      code: Number(code),
      timedOut: /^stop timeout$/m.test(records),
      oomKilled: code !== "0" && /^oom/m.test(records),
    };
  }

  /**
   * Reads one chunk at `sink.offset` and writes it to `sink`. Returns `end` if the sink has consumed the whole stream,
   * `some` if it advanced, and otherwise `none`.
   */
  async readChunk(stream: OutputStreamName, sink: OutputSink): Promise<"some" | "none" | "end"> {
    const requestedOffset = sink.offset;
    const { exitCode, output } = await this.#channel.runInMainShell(
      "berth_print_output",
      this.directory,
      stream,
      requestedOffset,
    );
    const header = /^\d{1,15}\n/.exec(output.toString("latin1", 0, 16))?.[0];
    const offset = Number(header);
    // A segment was deleted during the read.
    if (exitCode !== 0 || header === undefined || offset < requestedOffset) return "none";
    this.#lastReadBytes = output.length;
    const body = output.toString("latin1", header.length);
    const marker = `\0${this.#endMarker}`;
    const markerIndex = body.indexOf(marker);
    const isLast = markerIndex >= 0;
    const text = body.slice(0, isLast ? markerIndex : body.length - getPartialMatchLength(body, marker));
    if (text) await sink.write({ offset, text, isLast });
    if (isLast && (!text || sink.offset >= offset + text.length)) return "end";
    return sink.offset > requestedOffset ? "some" : "none";
  }

  /** Writes the output that is available now to `sink`, without waiting for more. */
  async readAvailableOutput(stream: OutputStreamName, sink: OutputSink): Promise<void> {
    for (let readCount = 0; readCount < MAX_CONSECUTIVE_READS; readCount++) {
      const previousOffset = sink.offset;
      if ((await this.readChunk(stream, sink)) !== "some" || sink.offset - previousOffset < SHORT_READ_BYTES) return;
    }
  }

  /** Writes an exited run's remaining output to `sink`. It polls for the end marker, which can lag behind the exit. */
  async drainOutput(stream: OutputStreamName, sink: OutputSink): Promise<void> {
    let delayMs = 1;
    for (let readCount = 0; delayMs < END_MARKER_TIMEOUT_MS && readCount < 4 * MAX_CONSECUTIVE_READS; readCount++) {
      const result = await this.readChunk(stream, sink);
      if (result === "end") return;
      if (result === "some") continue;
      await sleepUnlessAborted(delayMs);
      delayMs *= 2;
    }
  }

  /**
   * Writes output to `sinks` until the run ends, and returns its exit status, or undefined if that is unknown. Aborting
   * `signal` throws and detaches; the command keeps running.
   */
  async followOutput(
    sinks: Partial<Record<OutputStreamName, OutputSink>>,
    signal: AbortSignal,
    maxPollIntervalMs: number,
  ): Promise<ExitStatus | undefined> {
    await this.#pollUntilEnded(sinks.out, signal, maxPollIntervalMs);

    // One read usually reaches the end of the output, so the reads are pipelined with the state request.
    const outputs = (["out", "err"] as const).flatMap((stream) =>
      sinks[stream] ? [{ stream, sink: sinks[stream] }] : [],
    );
    const [state, ...readResults] = await Promise.all([
      this.getState(),
      ...outputs.map(({ stream, sink }) => this.readChunk(stream, sink)),
    ]);
    if (state === "unclaimed") throw new Error(`the sandbox could not start the command of run ${this.id}`);
    const exitStatus = typeof state === "string" ? undefined : state;
    for (const { stream, sink } of outputs.filter((_, index) => readResults[index] !== "end")) {
      await (exitStatus ? this.drainOutput(stream, sink) : this.readAvailableOutput(stream, sink));
    }
    return exitStatus;
  }

  /** Stops the command, and resolves when all of its processes have exited. */
  async stop(): Promise<void> {
    await this.#channel.runAndWaitForNotification("berth_cancel_run", this.directory);
  }

  /** Deletes the spooled input of a run that has ended, so that it does not remain on the disk. */
  async deleteSpooledInput(): Promise<void> {
    await this.#channel.runInMainShell("berth_delete_file", this.spoolPath);
  }

  /** Schedules the run's deletion from the run journal. After that it cannot be started or read. */
  release(): void {
    this.#onRelease(this);
  }

  /** Polls stdout into `stdoutSink` until the run ends. The interval doubles while there is no output. */
  async #pollUntilEnded(
    stdoutSink: OutputSink | undefined,
    signal: AbortSignal,
    maxPollIntervalMs: number,
  ): Promise<void> {
    let hasEnded = false;
    let interruptSleep = () => {};
    // The notification arrives when no process holds the run's `alive` FIFO open. The state is final from then on.
    const notification = this.#channel.runAndWaitForNotification("berth_notify_on_exit", this.directory).finally(() => {
      hasEnded = true;
      interruptSleep();
    });
    notification.catch(() => {});
    for (let delayMs = MIN_POLL_INTERVAL_MS; !hasEnded;) {
      // A new promise for each sleep, because handlers on a long-lived promise would accumulate.
      await sleepUnlessAborted(delayMs, signal, new Promise<void>((resolve) => (interruptSleep = resolve)));
      signal.throwIfAborted();
      if (hasEnded) break;
      const result = stdoutSink && (await this.readChunk("out", stdoutSink));
      const throttleDelayMs = MIN_POLL_INTERVAL_MS + this.#lastReadBytes / MAX_READ_BYTES_PER_MS;
      delayMs = result === "some" ? throttleDelayMs : Math.min(delayMs * 2, maxPollIntervalMs);
      // Code in the sandbox can kill the process that sends the notification, so the state is polled too.
      if (delayMs === maxPollIntervalMs && (await this.#hasExitedWithoutTimeout())) break;
    }
    if (hasEnded) await notification;
  }

  async #hasExitedWithoutTimeout(): Promise<boolean> {
    const state = await this.getState();
    return typeof state !== "string" && !state.timedOut;
  }
}
