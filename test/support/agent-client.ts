import type { FileEntry } from "../../core/schemas/responses/files.ts";
import type { ProcessReport } from "../../core/schemas/responses/processes.ts";
import { type ApiClient, type ApiResponse, readApiResponse, requireOkBody } from "./api-client.ts";
import { waitUntil } from "./wait.ts";

type Query = Record<string, string>;

/** A client for one session's process and file routes. It authenticates with an API key or a session token. */
export class AgentClient {
  /** The session's ID. */
  readonly id: string;
  readonly apiKey: string;
  readonly #berth: ApiClient;

  constructor(berth: ApiClient, id: string, apiKey = berth.apiKey) {
    this.#berth = berth;
    this.id = id;
    this.apiKey = apiKey;
  }

  /** Creates a session, waits until it is ready and returns a client for it. `extraFields` are added to the request. */
  static async createSession(berth: ApiClient, config: object = {}, extraFields: object = {}): Promise<AgentClient> {
    return new AgentClient(berth, (await berth.createReadySession({ config, ...extraFields })).id);
  }

  /** Creates a session token and returns a client that uses it. `grant` is the body of `POST tokens`. */
  async withToken(grant: object = {}): Promise<AgentClient> {
    return new AgentClient(this.#berth, this.id, (await this.call("POST", "tokens", grant)).token);
  }

  /** Builds an absolute URL. Here, and in `request` and `call`, `path` is relative to `/v1/sessions/:id/`. */
  buildUrl(path: string, query: Query = {}): string {
    return `${this.#berth.url}/v1/sessions/${this.id}/${path}?${new URLSearchParams(query)}`;
  }

  request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<ApiResponse> {
    return this.#berth.request(method, `sessions/${this.id}/${path}`, body, { "x-api-key": this.apiKey, ...headers });
  }

  /** Sends a request and returns the response body. Throws unless the status is 200. */
  async call(method: string, path: string, body?: unknown): Promise<ApiResponse["body"]> {
    return requireOkBody(await this.request(method, path, body), `${method} ${path}`);
  }

  /** Runs `command` and returns its trimmed stdout. It always uses the API key, even if this client has a token. */
  runShell(command: string): Promise<string> {
    return this.#berth.runShell(this, command);
  }

  /** Starts a process and returns its ID. `extraFields` are added to the request body. */
  async startProcess(command: string, extraFields: object = {}): Promise<string> {
    return (await this.call("POST", "processes", { command, ...extraFields })).id;
  }

  getProcessOutput(processId: string, query: Query = {}): Promise<ProcessReport> {
    return this.call("GET", `processes/${processId}/output?${new URLSearchParams(query)}`);
  }

  /** Waits until the process's stdout contains `text`. */
  waitForOutput(processId: string, text: string): Promise<ProcessReport> {
    return waitUntil(`process ${processId} has printed ${JSON.stringify(text)}`, async () => {
      const report = await this.getProcessOutput(processId);
      return report.stdout.includes(text) && report;
    });
  }

  /** Waits up to 100 s for the process to exit. `extraFields` are added to the request body. */
  waitForProcess(processId: string, extraFields: object = {}): Promise<ProcessReport> {
    return this.call("POST", `processes/${processId}/wait`, { timeout_seconds: 100, ...extraFields });
  }

  /** Counts the sandbox's processes whose command line is exactly `commandLine`. */
  async countProcesses(commandLine: string): Promise<number> {
    return Number(await this.runShell(`pgrep -cfx '${commandLine}' || true`));
  }

  /** Requests a file and returns the response with its body unread, whatever its status. */
  requestFileRead(path: string, query: Query = {}): Promise<Response> {
    return fetch(this.buildUrl("files", { path, ...query }), { headers: { "x-api-key": this.apiKey } });
  }

  async readFile(path: string, query: Query = {}): Promise<Buffer> {
    const response = await this.requestFileRead(path, query);
    if (!response.ok) throw new Error(`Reading ${path} returned status ${response.status}: ${await response.text()}`);
    return Buffer.from(await response.arrayBuffer());
  }

  /** Uploads a file and returns the response, whatever its status. */
  async requestFileWrite(
    path: string,
    body: RequestInit["body"],
    query: Query = {},
    signal?: AbortSignal,
  ): Promise<ApiResponse> {
    const init = { method: "PUT", headers: { "x-api-key": this.apiKey }, body, duplex: "half", signal } as const;
    return readApiResponse(await fetch(this.buildUrl("files", { path, ...query }), init));
  }

  async writeFile(path: string, body: RequestInit["body"], query: Query = {}): Promise<ApiResponse["body"]> {
    return requireOkBody(await this.requestFileWrite(path, body, query), `Writing ${path}`);
  }

  async listFiles(directory: string): Promise<FileEntry[]> {
    return JSON.parse(`${await this.readFile(directory, { format: "list" })}`).data;
  }
}
