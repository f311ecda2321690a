import type { Readable } from "node:stream";
import type { CreateKeyInput } from "../core/schemas/keys.ts";
import type { CreateEnvironmentInput, CreateSessionInput } from "../core/schemas/requests.ts";
import type { Approval, ApprovalTicketResponse, ArtifactResponse } from "../core/schemas/responses/artifacts.ts";
import type { Build, Pool } from "../core/schemas/responses/builds.ts";
import type { Page } from "../core/schemas/responses/common.ts";
import type { EnvironmentResponse as Environment } from "../core/schemas/responses/environments.ts";
import type { FileResponse } from "../core/schemas/responses/files.ts";
import type { Host } from "../core/schemas/responses/hosts.ts";
import type { ApiKey, CreatedApiKey } from "../core/schemas/responses/keys.ts";
import type { FinishRestoreResponse, ReencryptResponse } from "../core/schemas/responses/maintenance.ts";
import type { Session } from "../core/schemas/responses/sessions.ts";
import type { Phase } from "../core/session/phases.ts";
import { BerthError } from "./errors.ts";
import { buildMultipartRequest } from "./multipart.ts";
import { buildIdempotencyHeaders, requestJsonWithRetry, withRetry } from "./retry.ts";
import { Sandbox } from "./sandbox.ts";
import {
  type Abortable,
  buildPath,
  type Connection,
  openWebSocket,
  type RequestOptions,
  requestJson,
  sendRequest,
} from "./transport.ts";

export type { SessionEvent } from "../core/schemas/responses/events.ts";
export type { FileEntry } from "../core/schemas/responses/files.ts";
export type { ExecResult, Process, ProcessReport } from "../core/schemas/responses/processes.ts";
export type { Step } from "../core/schemas/responses/sessions.ts";
export type { ProcessEvent, SandboxProcess } from "./process.ts";
export { SessionNotReady } from "./sandbox.ts";
export {
  BerthError,
  type Build,
  type CreateEnvironmentInput,
  type CreateSessionInput,
  type Environment,
  type Host,
  type Sandbox,
  type Session,
};

const PAGE_SIZE = 100;

/** `url` defaults to `BERTH_URL` or `http://127.0.0.1:8710`, `apiKey` to `BERTH_API_KEY`, and `retrySeconds` to 60. */
export type ClientOptions = { [Name in keyof Connection]?: Connection[Name] | undefined };

export interface CreateOptions extends Abortable {
  /** Defaults to a random key. Pass a stable key to get the same session after your program restarts. */
  idempotencyKey?: string;
}

export interface ArtifactOptions extends Abortable {
  /** Use the archive's file modes as they are. By default, a file that starts with `#!` is made executable. */
  exact_modes?: boolean;
  /** Create a new artifact even if the tenant already has one with the same content. */
  unique?: boolean;
}

/** The client for Berth's HTTP API. */
export class Berth {
  readonly #connection: Connection;

  constructor({
    url = process.env.BERTH_URL || "http://127.0.0.1:8710",
    apiKey = process.env.BERTH_API_KEY,
    retrySeconds = 60,
  }: ClientOptions = {}) {
    if (!apiKey) throw new BerthError("unauthenticated", "There is no API key. Pass apiKey, or set BERTH_API_KEY.");
    if (!/^https?:\/\//.test(url) || !URL.canParse(url))
      throw new BerthError("invalid_request", "url: must be an http:// or https:// URL", "url");
    this.#connection = { url, apiKey: apiKey.trim(), retrySeconds };
  }

  get url(): string {
    return this.#connection.url;
  }

  /** Creates a session and waits until it is ready, or throws `SessionNotReady`. Aborting terminates the session. */
  async create(body: CreateSessionInput, options: CreateOptions = {}): Promise<Sandbox> {
    const sandbox = this.sandbox((await this.createSession(body, options)).id);
    try {
      await sandbox.ready(options);
      return sandbox;
    } catch (error) {
      if (options.signal?.aborted) await sandbox.delete();
      throw error;
    }
  }

  /**
   * Creates a session and returns without waiting for setup. `signal` stops retries but does not abort an in-flight
   * request, which would lose the ID of the new session.
   */
  createSession(body: CreateSessionInput, { idempotencyKey, signal }: CreateOptions = {}): Promise<Session> {
    const headers = buildIdempotencyHeaders(idempotencyKey);
    return withRetry(this.#connection, signal, async () => {
      signal?.throwIfAborted();
      return this.#requestJson("POST", "sessions", { body, headers });
    });
  }

  /** Returns a handle to an existing session, without sending a request. */
  sandbox(id: string): Sandbox {
    return new Sandbox(this.#connection, id);
  }

  /** Lists the sessions in `phases`, newest first. */
  listSessions(phases: readonly Phase[] = []): AsyncGenerator<Session> {
    return this.#listAllPages(`sessions?${phases.map((phase) => `phase=${phase}`).join("&")}`);
  }

  /** Opens an interactive shell. The WebSocket is returned paused; `core/protocols/tunnel.ts` defines its messages. */
  openTerminal(id: string, query: { rows?: number; columns?: number; term?: string }) {
    return openWebSocket(this.#connection, buildPath("sessions", id, "terminal"), { query });
  }

  /** Opens a TCP connection to `port` in the sandbox. The WebSocket is returned paused. */
  openTunnel(id: string, port: number) {
    return openWebSocket(this.#connection, buildPath("sessions", id, "tunnel"), { query: { port } });
  }

  /** Uploads a file that sessions can mount as a resource. */
  uploadFile(content: AsyncIterable<Uint8Array>, filename: string, { signal }: Abortable = {}): Promise<FileResponse> {
    return this.#requestJson("POST", "files", { ...buildMultipartRequest(content, filename), signal });
  }

  getFile(id: string): Promise<FileResponse> {
    return this.#getJson(buildPath("files", id));
  }

  async deleteFile(id: string): Promise<void> {
    await this.#requestJson("DELETE", buildPath("files", id));
  }

  /** Uploads a tar archive, optionally gzip-compressed, as an artifact. */
  uploadArtifact(
    tar: AsyncIterable<Uint8Array>,
    { signal, ...query }: ArtifactOptions = {},
  ): Promise<ArtifactResponse> {
    return this.#requestJson("POST", "artifacts", { ...buildMultipartRequest(tar, "bundle.tar"), query, signal });
  }

  async deleteArtifact(id: string): Promise<void> {
    await this.#requestJson("DELETE", buildPath("artifacts", id));
  }

  createEnvironment(body: CreateEnvironmentInput): Promise<Environment> {
    return this.#requestJson("POST", "environments", { body });
  }

  /** Replaces an environment, clearing the fields that `body` omits. Existing sessions are not affected. */
  replaceEnvironment(id: string, body: CreateEnvironmentInput): Promise<Environment> {
    return this.#requestJson("POST", buildPath("environments", id), { body, query: { replace: true } });
  }

  getEnvironment(id: string): Promise<Environment> {
    return this.#getJson(buildPath("environments", id));
  }

  listEnvironments(query: { name?: string } = {}): AsyncGenerator<Environment> {
    return this.#listAllPages("environments", query);
  }

  async deleteEnvironment(id: string): Promise<void> {
    await this.#requestJson("DELETE", buildPath("environments", id));
  }

  /** Returns the state of an environment's sandbox pool. */
  getPool(environmentId: string): Promise<Pool> {
    return this.#getJson(buildPath("environments", environmentId, "pool"));
  }

  /** Starts one build of the environment on each host. With `fresh`, the builds do not read the cache. */
  async startBuilds(environmentId: string, body: { fresh?: boolean | undefined } = {}): Promise<Build[]> {
    return (await this.#requestJson<Page<Build>>("POST", buildPath("environments", environmentId, "builds"), { body }))
      .data;
  }

  /** Returns a build. With `wait`, first waits up to that many seconds for it to end. */
  getBuild(id: string, { wait, signal }: Abortable & { wait?: number } = {}): Promise<Build> {
    return this.#getJson(buildPath("builds", id), { query: { wait }, signal });
  }

  /** Streams the log of a build step until the step ends. */
  followBuildLog(id: string, step: string, { signal }: Abortable = {}): Promise<Readable> {
    const path = buildPath("builds", id, "steps", step, "logs");
    return sendRequest(this.#connection, "GET", path, { query: { follow: true }, signal });
  }

  listPendingApprovals(): AsyncGenerator<Approval> {
    return this.#listAllPages("approvals", { status: "pending" });
  }

  /** Approves or denies a pending approval. */
  decideApproval(id: string, decision: "approve" | "deny"): Promise<Approval & Partial<ApprovalTicketResponse>> {
    return this.#requestJson("POST", buildPath("approvals", id, decision));
  }

  async listHosts(): Promise<Host[]> {
    return (await this.#getJson<Page<Host>>("hosts")).data;
  }

  getHost(id: string): Promise<Host> {
    return this.#getJson(buildPath("hosts", id));
  }

  /** Cordons, uncordons or drains a host. `deadline_seconds` applies only to `drain`. */
  changeHost(
    id: string,
    action: "cordon" | "uncordon" | "drain",
    body: { deadline_seconds?: number } = {},
  ): Promise<Host> {
    return this.#requestJson("POST", buildPath("hosts", id, action), { body });
  }

  /** Creates an API key. This is the only response that contains the secret `key`. */
  createKey(body: CreateKeyInput): Promise<CreatedApiKey> {
    return this.#requestJson("POST", "keys", { body });
  }

  listKeys(): AsyncGenerator<ApiKey> {
    return this.#listAllPages("keys");
  }

  revokeKey(id: string): Promise<ApiKey> {
    return this.#requestJson("DELETE", buildPath("keys", id));
  }

  /** Re-encrypts stored values with the first key of `BERTH_ENCRYPTION_KEYS`. */
  reencrypt(): Promise<ReencryptResponse> {
    return this.#requestJson("POST", "encryption/reencrypt");
  }

  /** After a database restore, terminates the sessions that are not ready, and all builds and pooled sandboxes. */
  finishRestore(): Promise<FinishRestoreResponse> {
    return this.#requestJson("POST", "restore/finish");
  }

  async *#listAllPages<Item>(path: string, query: RequestOptions["query"] = {}): AsyncGenerator<Item> {
    for (let page: string | null | undefined; page !== null;) {
      const { data, next_page }: Page<Item> = await this.#getJson(path, {
        query: { ...query, limit: PAGE_SIZE, page },
      });
      yield* data;
      page = next_page;
    }
  }

  #getJson<Result>(path: string, options?: RequestOptions): Promise<Result> {
    return requestJsonWithRetry(this.#connection, "GET", path, options);
  }

  #requestJson<Result>(method: string, path: string, options?: RequestOptions): Promise<Result> {
    return requestJson(this.#connection, method, path, options);
  }
}
