import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type { z } from "zod";
import type { networkingSchema } from "../core/schemas/config.ts";
import type { CreateTokenInput, ExecInput } from "../core/schemas/processes.ts";
import type { ResolveInput } from "../core/schemas/requests.ts";
import type { Page } from "../core/schemas/responses/common.ts";
import type { SessionEvent } from "../core/schemas/responses/events.ts";
import type { SessionTokenResponse } from "../core/schemas/responses/keys.ts";
import type { ExecResult, Process } from "../core/schemas/responses/processes.ts";
import type { Session, SessionImage } from "../core/schemas/responses/sessions.ts";
import { hasSetupEnded } from "../core/session/phases.ts";
import { readEvents, type StreamOptions } from "./event-stream.ts";
import { SandboxFiles } from "./files.ts";
import { SandboxProcess } from "./process.ts";
import { buildIdempotencyHeaders, requestJsonWithRetry, withRetry } from "./retry.ts";
import { type Abortable, buildPath, type Connection, requestJson, sendRequest } from "./transport.ts";

/** Shorter than the idle timeout of common proxies. */
const LONG_POLL_SECONDS = 25;
const OUTPUT_TAIL_LINES = 10;

export type CommandOptions = Omit<ExecInput, "command"> & Abortable;

/**
 * Thrown when a session is `failed`, `uncertain` or `terminated`. Unless it is terminated, `sandbox.resolve` can resume
 * its setup. The class name is part of the public API.
 */
export class SessionNotReady extends Error {
  override readonly name = "SessionNotReady";
  readonly sandbox: Sandbox;
  readonly session: Session;

  constructor(sandbox: Sandbox, session: Session) {
    const { id, phase, error, termination_reason } = session;
    const outputTail = error?.output.trimEnd().split("\n").slice(-OUTPUT_TAIL_LINES).join("\n");
    super(`${id} is ${phase}: ${error?.message ?? termination_reason}${outputTail ? `\n${outputTail}` : ""}`);
    this.sandbox = sandbox;
    this.session = session;
  }
}

/** A handle to one session and its sandbox. Disposing of it terminates the session. */
export class Sandbox implements AsyncDisposable {
  /** The session ID. */
  readonly id: string;
  readonly files: SandboxFiles;
  readonly #connection: Connection;

  constructor(connection: Connection, id: string) {
    this.id = id;
    this.#connection = connection;
    this.files = new SandboxFiles(connection, id);
  }

  /** Returns the session. With `wait`, first waits up to that many seconds for its setup to end. */
  get({ wait, signal }: Abortable & { wait?: number } = {}): Promise<Session> {
    return requestJsonWithRetry(this.#connection, "GET", this.#buildPath(), { query: { wait }, signal });
  }

  /** Waits for setup to end. Throws `SessionNotReady` unless the session is then ready. */
  async ready({ signal }: Abortable = {}): Promise<Session> {
    for (;;) {
      const session = await this.get({ wait: LONG_POLL_SECONDS, signal });
      if (session.phase === "ready") return session;
      if (hasSetupEnded(session.phase)) throw new SessionNotReady(this, session);
    }
  }

  /** Runs a command and returns its result. A non-zero exit code does not throw. The request is never retried. */
  exec(command: string, { signal, ...options }: CommandOptions = {}): Promise<ExecResult> {
    return requestJson(this.#connection, "POST", this.#buildPath("exec"), { body: { command, ...options }, signal });
  }

  /** Starts a background process. An idempotency key ensures that retries start it only once. */
  async start(command: string, { signal, ...options }: CommandOptions = {}): Promise<SandboxProcess> {
    const request = { body: { command, ...options }, headers: buildIdempotencyHeaders(), signal };
    const { id } = await requestJsonWithRetry<Process>(this.#connection, "POST", this.#buildPath("processes"), request);
    return this.process(id);
  }

  /** Returns a handle to an existing process, without sending a request. */
  process(id: string): SandboxProcess {
    return new SandboxProcess(this.#connection, this.id, id);
  }

  /** Lists the processes that have not been released. */
  async processes(): Promise<Process[]> {
    return (await requestJsonWithRetry<Page<Process>>(this.#connection, "GET", this.#buildPath("processes"))).data;
  }

  /** Returns a step's log. `step` is its ID or name. */
  async log(step: string): Promise<string> {
    return text(await this.streamLog(step));
  }

  /** Streams a step's log. With `follow`, the stream stays open until the step ends. */
  streamLog(step: string, { follow, signal }: Abortable & { follow?: boolean | undefined } = {}): Promise<Readable> {
    const path = this.#buildPath("steps", step, "logs");
    return withRetry(this.#connection, signal, () =>
      sendRequest(this.#connection, "GET", path, { query: { follow }, signal }),
    );
  }

  /** Yields each session event exactly once, until the session terminates. Reconnects if the API restarts. */
  events(options: StreamOptions = {}): AsyncGenerator<SessionEvent> {
    return readEvents(this.#connection, this.#buildPath("events", "stream"), options);
  }

  /** Returns the session's most recent event. */
  async lastEvent(): Promise<SessionEvent | undefined> {
    const path = this.#buildPath("events");
    const query = { order: "desc", limit: 1 };
    return (await requestJsonWithRetry<Page<SessionEvent>>(this.#connection, "GET", path, { query })).data[0];
  }

  /** Returns the metadata of the session's image. */
  image(): Promise<SessionImage> {
    return requestJsonWithRetry(this.#connection, "GET", this.#buildPath("image"));
  }

  /** Creates a token for an agent. It grants access only to this session's commands, processes, files and MCP server. */
  createToken(body: CreateTokenInput = {}): Promise<SessionTokenResponse> {
    return requestJson(this.#connection, "POST", this.#buildPath("tokens"), { body });
  }

  /** Decides how a `failed` or `uncertain` session continues. */
  resolve(body: ResolveInput): Promise<Session> {
    return requestJson(this.#connection, "POST", this.#buildPath("resolve"), { body });
  }

  /** Sets the session to expire `ttl_seconds` from now, unless it already expires later. */
  extend(ttl_seconds: number): Promise<Session> {
    return requestJsonWithRetry(this.#connection, "POST", this.#buildPath("extend"), { body: { ttl_seconds } });
  }

  /** Replaces the session's network policy. */
  setNetworking(body: z.input<typeof networkingSchema>): Promise<Session> {
    return requestJson(this.#connection, "POST", this.#buildPath("networking"), { body });
  }

  /** Terminates the session and removes its sandbox. */
  async delete(): Promise<void> {
    await requestJsonWithRetry(this.#connection, "DELETE", this.#buildPath());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.delete();
  }

  #buildPath(...segments: string[]): string {
    return buildPath("sessions", this.id, ...segments);
  }
}
