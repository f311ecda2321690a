import type { ExecResult } from "../../core/schemas/responses/processes.ts";
import type { Session } from "../../core/schemas/responses/sessions.ts";
import type { Phase } from "../../core/session/phases.ts";
import { waitUntil } from "./wait.ts";

export interface ApiResponse {
  status: number;
  headers: Headers;
  // biome-ignore lint/suspicious/noExplicitAny: tests assert on response bodies of any shape
  body: any;
}

type SessionReference = Pick<Session, "id">;

/** Converts a `fetch` response. The body is parsed if its content type is JSON, and is text otherwise. */
export async function readApiResponse(response: Response): Promise<ApiResponse> {
  const { status, headers } = response;
  const isJson = headers.get("content-type")?.includes("json");
  return { status, headers, body: await (isJson ? response.json() : response.text()) };
}

/** Returns the body of a 200 response, and throws for any other status. `requestLine` names the request in the error. */
export function requireOkBody({ status, body }: ApiResponse, requestLine: string): ApiResponse["body"] {
  if (status !== 200) throw new Error(`${requestLine} returned status ${status}: ${JSON.stringify(body)}`);
  return body;
}

/** A plain HTTP client for Berth's API. Unlike the product's client, it validates nothing and never retries. */
export class ApiClient {
  readonly url: string;
  readonly apiKey: string;

  constructor(url: string, apiKey: string) {
    this.url = url;
    this.apiKey = apiKey;
  }

  /** Sends a request to `/v1/${path}`. A string or `FormData` body is sent unchanged, and any other body as JSON. */
  request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<ApiResponse> {
    return this.requestFromRoot(method, `/v1/${path}`, body, headers);
  }

  /** Like `request`, but `path` starts at the server's root, as in `/openai/v1/files`. */
  async requestFromRoot(
    method: string,
    path: string,
    body?: unknown,
    headers: Record<string, string> = {},
  ): Promise<ApiResponse> {
    const response = await fetch(this.url + path, {
      method,
      headers: { "x-api-key": this.apiKey, ...headers },
      body: typeof body === "string" || body instanceof FormData ? body : JSON.stringify(body),
    });
    return readApiResponse(response);
  }

  /** Sends a request and returns the response body. Throws unless the status is 200. */
  async call(method: string, path: string, body?: unknown): Promise<ApiResponse["body"]> {
    return requireOkBody(await this.request(method, path, body), `${method} ${path}`);
  }

  /** Creates a session without waiting for its setup. */
  createSession(body: object): Promise<Session> {
    return this.call("POST", "sessions", body);
  }

  /** Creates a session and waits until its phase is neither `queued` nor `initializing`. */
  createSessionAndWait(body: object): Promise<Session> {
    return this.call("POST", "sessions?wait=110", body);
  }

  /** Creates a session and waits for its setup. Throws unless it becomes `ready`. */
  async createReadySession(body: object): Promise<Session> {
    const session = await this.createSessionAndWait(body);
    const { id, phase, error } = session;
    if (phase !== "ready") throw new Error(`Session ${id} is ${phase}, expected ready: ${JSON.stringify(error)}`);
    return session;
  }

  /** Returns the session, after waiting up to `waitSeconds` for its setup to finish. */
  getSession({ id }: SessionReference, waitSeconds = 0): Promise<Session> {
    return this.call("GET", `sessions/${id}?wait=${waitSeconds}`);
  }

  waitForPhase(session: SessionReference, phase: Phase, timeoutMs?: number): Promise<Session> {
    const requirePhase = async () => {
      const current = await this.getSession(session);
      if (current.phase === phase) return current;
      throw new Error(`phase is ${current.phase}, error is ${JSON.stringify(current.error)}`);
    };
    return waitUntil(`${session.id} is ${phase}`, requirePhase, timeoutMs);
  }

  /** Runs `command` in the session's sandbox. `extraFields` are added to the request body. */
  exec({ id }: SessionReference, command: string, extraFields: object = {}): Promise<ExecResult> {
    return this.call("POST", `sessions/${id}/exec`, { command, ...extraFields });
  }

  /** Runs `command` in the session's sandbox and returns its trimmed stdout. Throws if the exit code is not 0. */
  async runShell(session: SessionReference, command: string): Promise<string> {
    const { exit_code, stdout, stderr } = await this.exec(session, command);
    if (exit_code !== 0) throw new Error(`${command} exited with ${exit_code}: ${stderr}`);
    return stdout.trim();
  }

  /** Returns a step's log. `step` is the step's ID or name. */
  getStepLog({ id }: SessionReference, step: string): Promise<string> {
    return this.call("GET", `sessions/${id}/steps/${step}/logs`);
  }

  /** Returns the session's first 1,000 events, oldest first. */
  async listEvents({ id }: SessionReference): Promise<ApiResponse["body"][]> {
    return (await this.call("GET", `sessions/${id}/events?limit=1000`)).data;
  }

  async uploadFile(content: string | Uint8Array<ArrayBuffer>, filename = "file"): Promise<{ id: string }> {
    const form = new FormData();
    form.set("file", new Blob([content]), filename);
    return this.call("POST", "files", form);
  }
}
