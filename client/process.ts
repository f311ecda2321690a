import type { Process, ProcessOutput, ProcessReport } from "../core/schemas/responses/processes.ts";
import { readEvents } from "./event-stream.ts";
import { requestJsonWithRetry } from "./retry.ts";
import { type Abortable, buildPath, type Connection } from "./transport.ts";

export type ProcessEvent = (ProcessOutput & { type: "output" }) | (Omit<Process, "type"> & { type: "exit" });

export interface OutputOptions extends Abortable {
  /** The `cursor` of an earlier report. Only newer output is returned. */
  cursor?: string;
  /** A regular expression. Only matching lines are returned. */
  filter_lines?: string;
}

/** A background process in a sandbox. It keeps running if the client disconnects. Disposing of it calls `release`. */
export class SandboxProcess implements AsyncDisposable {
  readonly id: string;
  readonly #connection: Connection;
  readonly #routePath: string;

  constructor(connection: Connection, sessionId: string, id: string) {
    this.id = id;
    this.#connection = connection;
    this.#routePath = buildPath("sessions", sessionId, "processes", id);
  }

  /** Returns the process's current state and output, without waiting. */
  output({ signal, ...query }: OutputOptions = {}): Promise<ProcessReport> {
    return requestJsonWithRetry(this.#connection, "GET", `${this.#routePath}/output`, { query, signal });
  }

  /** Yields `output` events as the process writes, and then one `exit` event. */
  follow({ signal, ...query }: OutputOptions = {}): AsyncGenerator<ProcessEvent> {
    return readEvents(this.#connection, `${this.#routePath}/output`, { query: { ...query, follow: true }, signal });
  }

  /** Waits until the process is no longer running, and returns its state and output. */
  async wait({ signal, ...body }: OutputOptions = {}): Promise<ProcessReport> {
    const path = `${this.#routePath}/wait`;
    for (;;) {
      const report = await requestJsonWithRetry<ProcessReport>(this.#connection, "POST", path, { body, signal });
      if (report.state !== "running") return report;
    }
  }

  /** Terminates the process and its children. Its output stays readable. */
  kill(): Promise<Process> {
    return requestJsonWithRetry(this.#connection, "POST", `${this.#routePath}/kill`);
  }

  /** Kills the process if it is running, and deletes its output. Succeeds if the process or session no longer exists. */
  async release(): Promise<void> {
    await requestJsonWithRetry(this.#connection, "DELETE", this.#routePath).catch((error) => {
      if (error.code !== "not_found" && error.code !== "session_ended") throw error;
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}
