import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { MiB } from "../../core/limits.ts";
import type { BlobBackend } from "./backend.ts";

/** Stores each blob as a file in one directory. */
export class DiskBlobBackend implements BlobBackend {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  async put(id: string, content: Readable): Promise<void> {
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
    await pipeline(content, createWriteStream(this.#getPath(id), { mode: 0o600, flush: true, highWaterMark: MiB }));
    // A new file is durable only after its directory has been synced too.
    await using directory = await open(this.#directory);
    await directory.sync();
  }

  get(id: string): Readable {
    return createReadStream(this.#getPath(id), { highWaterMark: MiB });
  }

  remove(id: string): Promise<void> {
    return rm(this.#getPath(id), { force: true });
  }

  #getPath(id: string): string {
    return join(this.#directory, id);
  }
}
