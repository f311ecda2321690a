import { createHash, randomBytes } from "node:crypto";
import { KiB } from "../../../core/limits.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { hasSetupEnded } from "../../../core/session/phases.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import type { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { sleep } from "../../support/wait.ts";
import { TIMEOUT_MS } from "./cluster.ts";

const STEP_NAMES = ["first", "second", "third"];
const REQUEST_RETRY_DELAY_MS = 250;

/** An API client for one session. Like a client behind a load balancer, it retries a request on the next replica. */
export class SessionDriver {
  /** The session's title and idempotency key, and the name of its file in the host directory. */
  readonly label: string;
  session: Session | undefined;
  retryCount = 0;
  readonly #berth: Installation;
  readonly #fileContent: Buffer;
  #nextReplicaIndex: number;

  constructor(berth: Installation, index: number) {
    this.#berth = berth;
    this.label = `session-${index}`;
    // The larger size exceeds the shell channel's limit, so that file is copied over a separate stream.
    this.#fileContent = randomBytes(index % 2 ? KiB : 256 * KiB);
    this.#nextReplicaIndex = index;
  }

  /** Returns the lines that the session's commands have appended to its file in the host directory. */
  readRecords(): string[] {
    return this.#berth.readHostLines(this.label);
  }

  get expectedRecords(): string[] {
    const digest = createHash("sha256").update(this.#fileContent).digest("hex");
    const stepRecords = STEP_NAMES.flatMap((name) => [`${name} started`, `${name} ended`]);
    return [...stepRecords, digest, "process started", "process ended"];
  }

  /** Uploads a file, creates a session that mounts it, and runs one process in that session. */
  async runSession(): Promise<void> {
    const session = await this.#createSession();
    this.session = session;
    if (session.phase !== "ready") throw new Error(`phase is ${session.phase}: ${JSON.stringify(session.error)}`);
    await this.#runProcess(session);
  }

  /** Returns the body of a 200 response. Retries after a connection error, a 502 or a 503. */
  async callApi(method: string, path: string, body?: unknown, idempotencyKey?: string): Promise<ApiResponse["body"]> {
    const { replicas, api } = this.#berth;
    const headers: Record<string, string> = idempotencyKey ? { "idempotency-key": idempotencyKey } : {};
    for (const deadline = Date.now() + TIMEOUT_MS; ; this.retryCount++, await sleep(REQUEST_RETRY_DELAY_MS)) {
      const client = this.#berth.withReplica(replicas[this.#nextReplicaIndex++ % replicas.length] ?? api);
      const response = await client.request(method, path, body, headers).catch(() => undefined);
      if (response?.status === 200) return response.body;
      const isRetryable = !response || response.status === 502 || response.status === 503;
      if (!isRetryable || Date.now() > deadline)
        throw new Error(`${method} ${path} returned status ${response?.status}: ${JSON.stringify(response?.body)}`);
    }
  }

  /** Creates the session, and waits until its setup has ended. */
  async #createSession(): Promise<Session> {
    const form = new FormData();
    form.set("file", new Blob([new Uint8Array(this.#fileContent)]), this.label);
    const file = await this.callApi("POST", "files", form);
    const resources = [this.#berth.hostMount, { type: "file", file_id: file.id, mount_path: "/input" }];
    const commands = [
      ...STEP_NAMES.map((name) => this.#buildRecordedCommand(name)),
      this.#buildAppendCommand("$(sha256sum </input | cut -c1-64)"),
    ];
    const request = buildSessionRequest(commands, {}, { title: this.label, resources, ttl_seconds: 7200 });
    let session: Session = await this.callApi("POST", "sessions", request, this.label);
    for (const deadline = Date.now() + TIMEOUT_MS; !hasSetupEnded(session.phase) && Date.now() < deadline;)
      session = await this.callApi("GET", `sessions/${session.id}?wait=30`);
    return session;
  }

  async #runProcess(session: Session): Promise<void> {
    const path = `sessions/${session.id}/processes`;
    const { id } = await this.callApi("POST", path, { command: this.#buildRecordedCommand("process") }, this.label);
    let status = { state: "running", exit_code: null };
    for (const deadline = Date.now() + TIMEOUT_MS; status.state === "running" && Date.now() < deadline;)
      status = await this.callApi("POST", `${path}/${id}/wait`, { timeout_seconds: 30 });
    if (status.exit_code !== 0) throw new Error(`process ${id} did not exit with code 0: ${JSON.stringify(status)}`);
  }

  #buildAppendCommand(line: string): string {
    return `echo "${line}" >>/host/${this.label}`;
  }

  /** Builds a command that runs for one second, and records its start and end. */
  #buildRecordedCommand(name: string): string {
    const [recordStart, recordEnd] = [`${name} started`, `${name} ended`].map((line) => this.#buildAppendCommand(line));
    return `${recordStart}; echo ${name}; sleep 1; ${recordEnd}`;
  }
}
