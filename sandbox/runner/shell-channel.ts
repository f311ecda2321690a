import { randomUUID } from "node:crypto";
import { DisconnectedError } from "../../core/errors.ts";
import { formatCommandLine, type ShellArgument } from "../../core/exec/shell-quoting.ts";
import { KiB, MiB } from "../../core/limits.ts";
import type { ProcessStreams } from "../provider.ts";

const RESPONSE_TIMEOUT_MS = 30_000;
const MAX_RESPONSE_BYTES = 16 * MiB;
const DELIMITER_BYTES = 36;
const EXIT_CODE_DIGITS = 3;
/** Each response ends with a trailer: its request's random delimiter, then the exit code. */
const TRAILER_BYTES = DELIMITER_BYTES + EXIT_CODE_DIGITS;

export interface ShellResponse {
  exitCode: number;
  /** stdout and stderr, merged. */
  output: Buffer;
}

interface PendingRequest {
  delimiter: string;
  resolve(response: ShellResponse): void;
  reject(error: Error): void;
}

/** The channel closed, either because the sandbox stopped or because only the connection broke. */
export class ChannelClosedError extends DisconnectedError {
  /** The start of the incomplete response. If the shell never started, it is the engine's error message. */
  readonly partialOutput: string;

  constructor(partialOutput = "") {
    super("the shell channel to the sandbox closed");
    this.partialOutput = partialOutput;
  }
}

/**
 * A long-lived `sh` process in a sandbox that executes short, pipelined requests in order. Requests are written to its
 * stdin, so they appear in no process list. Responses arrive on its stdout and notifications on its stderr; both are
 * untrusted.
 */
export class ShellChannel {
  readonly #streams: ProcessStreams;
  readonly #pendingRequests: PendingRequest[] = [];
  /** Each callback gets true if its token arrived, or false if the channel closed first. */
  readonly #notificationCallbacksByToken = new Map<string, (isReceived: boolean) => void>();
  #isClosed = false;
  #responseChunks: Buffer[] = [];
  #responseBytes = 0;
  #responseTimer: NodeJS.Timeout | undefined;

  /** `prelude` is a script that defines the functions that requests call. */
  constructor(streams: ProcessStreams, prelude: string) {
    this.#streams = streams;
    let incompleteLine = "";
    streams.stdout.on("data", (chunk: Buffer) => this.#handleOutput(chunk));
    for (const event of ["end", "close"]) streams.stdout.on(event, () => this.close());
    streams.stderr.on("data", (chunk: Buffer) => {
      const lines = (incompleteLine + chunk.toString("latin1")).split("\n");
      incompleteLine = lines.pop()?.slice(-KiB) ?? "";
      for (const line of lines) this.#notificationCallbacksByToken.get(line)?.(true);
    });
    streams.stdin.write(`${prelude}\n`);
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  runInSubshell(...argv: ShellArgument[]): Promise<ShellResponse> {
    return this.#sendRequest(`(${formatCommandLine(argv)})`);
  }

  /** Runs a function without the cost of a subshell. It must not exit, or change any state except `b_*` variables. */
  runInMainShell(...argv: ShellArgument[]): Promise<ShellResponse> {
    return this.#sendRequest(`{ ${formatCommandLine(argv)}; }`);
  }

  /**
   * Runs a function that starts a background job, passing it a random token as its last argument. Resolves when the job
   * has printed the token on the channel's stderr.
   */
  async runAndWaitForNotification(functionName: string, ...args: ShellArgument[]): Promise<void> {
    const token = randomUUID();
    const notification = new Promise<boolean>((resolve) => this.#notificationCallbacksByToken.set(token, resolve));
    try {
      const { exitCode } = await this.runInSubshell(functionName, ...args, token);
      if (exitCode !== 0)
        throw new Error(`the sandbox could not start a process: ${functionName} exited with code ${exitCode}`);
      if (!(await notification)) throw new ChannelClosedError();
    } finally {
      this.#notificationCallbacksByToken.delete(token);
    }
  }

  /** Closes the channel and rejects all pending requests. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearTimeout(this.#responseTimer);
    this.#streams.close();
    const partialOutput = Buffer.concat(this.#responseChunks.splice(0)).toString("utf8", 0, KiB);
    for (const { reject } of this.#pendingRequests.splice(0)) reject(new ChannelClosedError(partialOutput));
    for (const callback of this.#notificationCallbacksByToken.values()) callback(false);
  }

  /** `compoundCommand` is enclosed in brackets, so a truncated request is a syntax error and does not run. */
  #sendRequest(compoundCommand: string): Promise<ShellResponse> {
    if (this.#isClosed) return Promise.reject(new ChannelClosedError());
    const delimiter = randomUUID();
    const { stdin } = this.#streams;
    // Batch the requests of one tick into one write.
    stdin.cork();
    process.nextTick(() => stdin.uncork());
    stdin.write(`${compoundCommand} </dev/null 2>&1; printf '${delimiter}%0${EXIT_CODE_DIGITS}d' $?\n`);
    return new Promise((resolve, reject) => {
      if (this.#pendingRequests.push({ delimiter, resolve, reject }) === 1) this.#restartResponseTimer();
    });
  }

  #restartResponseTimer(): void {
    clearTimeout(this.#responseTimer);
    if (this.#pendingRequests.length > 0) this.#responseTimer = setTimeout(() => this.close(), RESPONSE_TIMEOUT_MS);
  }

  #handleOutput(chunk: Buffer): void {
    let unread = chunk;
    for (let [request] = this.#pendingRequests; request && unread.length > 0; [request] = this.#pendingRequests) {
      // A trailer can span two chunks, so the search includes the end of the previous one.
      const previousChunk = this.#responseChunks.pop() ?? Buffer.alloc(0);
      const overlap = previousChunk.subarray(-TRAILER_BYTES);
      if (previousChunk.length > overlap.length) this.#responseChunks.push(previousChunk.subarray(0, -TRAILER_BYTES));
      const window = Buffer.concat([overlap, unread]);
      const trailerStart = window.indexOf(request.delimiter);
      const trailerEnd = trailerStart + TRAILER_BYTES;
      if (trailerStart < 0 || window.length < trailerEnd) {
        this.#responseChunks.push(window);
        this.#responseBytes += unread.length;
        if (this.#responseBytes > MAX_RESPONSE_BYTES) this.close();
        return;
      }
      const exitCode = Number(window.toString("latin1", trailerStart + DELIMITER_BYTES, trailerEnd));
      const output = Buffer.concat([...this.#responseChunks, window.subarray(0, trailerStart)]);
      this.#pendingRequests.shift()?.resolve({ exitCode, output });
      this.#responseChunks = [];
      this.#responseBytes = 0;
      unread = window.subarray(trailerEnd);
      this.#restartResponseTimer();
    }
  }
}
