import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import type { Page } from "../core/schemas/responses/common.ts";
import type { FileEntry, FileWrittenResponse } from "../core/schemas/responses/files.ts";
import { requestJsonWithRetry, withRetry } from "./retry.ts";
import { buildPath, type Connection, requestJson, sendRequest } from "./transport.ts";

export interface WriteOptions {
  /** Permission bits in octal, such as `"0755"`. */
  mode?: string;
  /** With `tar`, the content is an archive, and is extracted into the directory at `path`. */
  format?: "tar";
}

/** Reads and writes a sandbox's files. A `path` is absolute, or relative to the session's working directory. */
export class SandboxFiles {
  readonly #connection: Connection;
  readonly #routePath: string;

  constructor(connection: Connection, sessionId: string) {
    this.#connection = connection;
    this.#routePath = buildPath("sessions", sessionId, "files");
  }

  /** Lists the entries of the directory at `path`. */
  async list(path = "."): Promise<FileEntry[]> {
    const query = { path, format: "list" };
    return (await requestJsonWithRetry<Page<FileEntry>>(this.#connection, "GET", this.#routePath, { query })).data;
  }

  /** Streams the file at `path` or, if `format` is `tar`, an archive of the directory at `path`. */
  stream(path: string, format: "raw" | "tar" = "raw"): Promise<Readable> {
    const query = { path, format };
    return withRetry(this.#connection, undefined, () =>
      sendRequest(this.#connection, "GET", this.#routePath, { query }),
    );
  }

  /** Reads a whole file into memory. */
  async read(path: string): Promise<Buffer> {
    return buffer(await this.stream(path));
  }

  /** Reads a whole file as UTF-8. */
  async readText(path: string): Promise<string> {
    return text(await this.stream(path));
  }

  /** Creates or replaces the file at `path`. The request is not retried. */
  write(
    path: string,
    content: string | Uint8Array | Readable,
    options: WriteOptions = {},
  ): Promise<FileWrittenResponse> {
    const body = content instanceof Readable ? content : Readable.from([content]);
    return requestJson(this.#connection, "PUT", this.#routePath, { query: { path, ...options }, body });
  }
}
