import { createReadStream } from "node:fs";
import { basename } from "node:path";
import pLimit from "p-limit";
import type { Berth } from "../../client/client.ts";
import { KiB, MiB } from "../../core/limits.ts";
import { formatByteSize, formatCount } from "../output/format.ts";
import type { ProgressContext } from "../output/progress-context.ts";
import { createProjectArchive } from "./archive.ts";
import { isGitConfig, readFileForUpload } from "./git-credentials.ts";
import type { Project } from "./scan.ts";

/** Files within these limits are embedded in the request as base64, instead of being uploaded. */
const MAX_INLINE_FILE_BYTES = 256 * KiB;
const MAX_INLINE_TOTAL_BYTES = 4 * MiB;
const MAX_CONCURRENT_UPLOADS = 4;
/** How often progress is printed if the output is not a terminal. */
const PROGRESS_LINE_INTERVAL_MS = 5000;
const PROGRESS_BAR_WIDTH = 20;

/** An ID that lets a request pass validation until the real ID is known. */
export const PLACEHOLDER_ID = "local";

interface FileUpload {
  /** The object in the request body that receives the ID of the upload. */
  resource: Record<string, unknown>;
  path: string;
  sizeBytes: number;
}

interface ProjectUpload extends Pick<FileUpload, "resource"> {
  project: Project;
  /**
   * A shared artifact is identified by its content, which the cache requires. Others may use it, so it is never
   * deleted.
   */
  isShared: boolean;
}

export type Upload = FileUpload | ProjectUpload;

const getUploadBytes = (upload: Upload) => ("path" in upload ? upload.sizeBytes : upload.project.totalBytes);
const getFileCount = (upload: Upload) => ("path" in upload ? 1 : upload.project.fileCount);

/** Embeds the smallest files in their resources. Returns the remaining uploads, largest first. */
function inlineSmallFiles(uploads: Upload[]): Upload[] {
  const remainingUploads: Upload[] = [];
  let availableBytes = MAX_INLINE_TOTAL_BYTES;
  for (const upload of uploads.toSorted((a, b) => getUploadBytes(a) - getUploadBytes(b))) {
    if ("path" in upload && upload.sizeBytes <= Math.min(availableBytes, MAX_INLINE_FILE_BYTES)) {
      availableBytes -= upload.sizeBytes;
      upload.resource.file_id = undefined;
      upload.resource.data = readFileForUpload(upload.path).toString("base64");
    } else remainingUploads.unshift(upload);
  }
  return remainingUploads;
}

/** Uploads local files and projects, and writes their IDs into the request's resources. */
export class Uploader {
  readonly #berth: Berth;
  readonly #progress: ProgressContext;
  readonly #filenamePrefix: string;
  readonly #deleteCallbacks: (() => Promise<void>)[] = [];
  #sentBytes = 0;

  /** `filenamePrefix` is prepended to the name of each uploaded file. */
  constructor(berth: Berth, progress: ProgressContext, filenamePrefix = "") {
    this.#berth = berth;
    this.#progress = progress;
    this.#filenamePrefix = filenamePrefix;
  }

  /** Inlines or uploads each of `uploads`, and displays the progress. */
  async uploadAll(uploads: Upload[]): Promise<void> {
    const { screen } = this.#progress;
    const pendingUploads = inlineSmallFiles(uploads);
    if (pendingUploads.length === 0) return;
    const totalBytes = pendingUploads.reduce((sum, upload) => sum + getUploadBytes(upload), 0);
    const fileCount = pendingUploads.reduce((sum, upload) => sum + getFileCount(upload), 0);
    const summary = `${formatCount(fileCount, "file")}, ${formatByteSize(totalBytes)}`;
    const getSentFraction = () => Math.min(1, this.#sentBytes / Math.max(1, totalBytes));
    const formatStatus = () => `Uploading ${summary}: ${Math.floor(100 * getSentFraction())}%`;
    const formatBar = () =>
      "█".repeat(Math.floor(PROGRESS_BAR_WIDTH * getSentFraction())).padEnd(PROGRESS_BAR_WIDTH, "░");
    using _progressTimer = screen.isInteractive
      ? undefined
      : setInterval(() => screen.printLine(formatStatus()), PROGRESS_LINE_INTERVAL_MS);
    await screen.withLiveLines(
      () => [`▶ ${formatStatus()} ${formatBar()}`],
      () => this.#uploadConcurrently(pendingUploads),
    );
    screen.printLine(`Uploaded ${summary}`);
  }

  /** Deletes the uploads, except shared artifacts, and ignores errors. A session retains the content that it uses. */
  async deleteUploads(): Promise<void> {
    for (const deleteUpload of this.#deleteCallbacks.splice(0)) await deleteUpload().catch(() => {});
  }

  /** After a failure, starts no more uploads but waits for those in flight, so that `deleteUploads` misses none. */
  async #uploadConcurrently(uploads: Upload[]): Promise<void> {
    const errors: unknown[] = [];
    await pLimit(MAX_CONCURRENT_UPLOADS).map(uploads, async (upload) => {
      if (errors.length > 0) return;
      await ("path" in upload ? this.#uploadFile(upload) : this.#uploadProject(upload)).catch((error) =>
        errors.push(error),
      );
    });
    if (errors.length > 0) throw errors[0];
  }

  async #uploadProject({ resource, project, isShared }: ProjectUpload): Promise<void> {
    const archive = createProjectArchive(project, (byteCount) => (this.#sentBytes += byteCount));
    const options = { signal: this.#progress.signal, exact_modes: process.platform !== "win32", unique: !isShared };
    const { id } = await this.#berth.uploadArtifact(archive, options);
    if (!isShared) this.#deleteCallbacks.push(() => this.#berth.deleteArtifact(id));
    resource.artifact_id = id;
  }

  async #uploadFile({ resource, path }: FileUpload): Promise<void> {
    const filename = this.#filenamePrefix + basename(path);
    const { id } = await this.#berth.uploadFile(this.#readFileChunks(path), filename, {
      signal: this.#progress.signal,
    });
    this.#deleteCallbacks.push(() => this.#berth.deleteFile(id));
    resource.file_id = id;
  }

  async *#readFileChunks(path: string): AsyncGenerator<Buffer> {
    const chunks = isGitConfig(path) ? [readFileForUpload(path)] : createReadStream(path, { highWaterMark: MiB });
    for await (const chunk of chunks) {
      this.#sentBytes += chunk.length;
      yield chunk;
    }
  }
}
