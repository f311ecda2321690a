/**
 * The RPC protocol from the API to a worker: `POST WORKER_URL/METHOD`, without Temporal. Processes of different
 * versions run together during an upgrade, so method names and keys must not change.
 */
import type { Caller } from "../auth/access-control.ts";
import type { ApiErrorCode } from "../errors.ts";
import type { ProcessRequest } from "../schemas/processes.ts";
import type { FileEntry } from "../schemas/responses/files.ts";
import type { ExitStatus } from "../session/failure-diagnosis.ts";

export interface SessionRpcInput {
  sessionId: string;
}

/** Refers to credentials by ID. The worker reads their values from the store, so that they are never sent over RPC. */
export interface CommandRpcInput extends SessionRpcInput {
  caller: Caller;
  request: ProcessRequest;
}

export interface ProcessRpcInput extends SessionRpcInput {
  processId: string;
}

export interface PathRpcInput extends SessionRpcInput {
  path: string;
}

/** A process's output. `stdout` and `stderr` are masked and base64-encoded. */
export interface EncodedOutput {
  stdout: string;
  stderr: string;
  truncated: boolean;
  cursor: string;
}

/** The methods whose request and response bodies are JSON. */
export interface WorkerRpcMethods {
  exec(input: CommandRpcInput): Promise<EncodedOutput & { exit: ExitStatus }>;
  /** Returns the process ID. If the idempotency key has been used before, returns the existing process's ID. */
  startProcess(input: CommandRpcInput & { idempotency: { key: string; hash: string } | null }): Promise<string>;
  readOutput(input: ProcessRpcInput & { cursor: string | undefined; wholeLines: boolean }): Promise<EncodedOutput>;
  killProcess(input: ProcessRpcInput): Promise<null>;
  releaseProcess(input: ProcessRpcInput): Promise<null>;
  /** Resolves `path` to an absolute path for the session's user. */
  locate(input: PathRpcInput): Promise<string>;
  listFiles(input: PathRpcInput): Promise<FileEntry[]>;
  /** Applies the session's current network policy to its sandbox. */
  enforceNetwork(input: SessionRpcInput): Promise<null>;
  /** Copies a background service's output so far to its step log. */
  syncLog(input: SessionRpcInput & { stepId: string }): Promise<null>;
}

/** The input of each streaming method. `terminal` and `port` are WebSockets. */
export interface WorkerRpcStreams {
  readFile: PathRpcInput & { isTar: boolean };
  writeFile: PathRpcInput & { isTar: boolean; mode: number | undefined };
  terminal: SessionRpcInput & { rows: number; columns: number; term: string };
  port: SessionRpcInput & { port: number };
}

/** The header that carries a streaming method's input, because its body is the stream. */
export const RPC_INPUT_HEADER = "x-berth-input";

/** The HTTP status of a response whose body is a `WorkerRpcErrorBody`. */
export const RPC_ERROR_STATUS = 422;

/** A serialized `ApiError`. */
export interface WorkerRpcErrorBody {
  code: ApiErrorCode;
  message: string;
  field?: string | undefined;
}
