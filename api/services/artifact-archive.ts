/** Converts an uploaded archive to an uncompressed tar that is safe to extract, and computes the artifact's manifest. */
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { PassThrough, type Readable } from "node:stream";
import { type Pack, pack } from "tar-stream";
import { ApiError, createValidationError } from "../../core/errors.ts";
import { getParentPath, isSymlinkContained, resolvePath } from "../../core/exec/paths.ts";
import { MAX } from "../../core/limits.ts";
import { extractUrlHosts, isSourceFile } from "../../core/network/artifact-hosts.ts";
import type { ArtifactManifest } from "../../store/resources/artifacts.ts";
import { readTarEntries, type TarEntry } from "./tar-reader.ts";

/** Longer than the scheme and authority of any URL, so that a URL that spans two chunks is scanned in one piece. */
const MAX_URL_PREFIX_LENGTH = 600;

const SHEBANG = "#!";

/** macOS's tar adds an AppleDouble file, `._NAME`, next to each file. */
const APPLE_DOUBLE_PATH = /(^|\/)\._[^/]*$/;

const createArchiveError = (reason: string) => createValidationError("file", reason);

export interface ArtifactArchiveOptions {
  /** Keeps each file's executable bit, rather than also setting it for a file that starts with `#!`. */
  exact_modes?: boolean | undefined;
  /** Salts the digest, so that no other upload shares the artifact and its uploader can safely delete it. */
  unique?: boolean | undefined;
}

/** Validates entries one at a time, writes them to `output` with normalized modes, and collects the manifest. */
class ArtifactArchiveBuilder {
  readonly output: Pack = pack();
  readonly #options: ArtifactArchiveOptions;
  /**
   * The input of the digest: a description of each file and symlink, by path. It omits timestamps, owners and the order
   * of entries, so the same files always have the same digest. Changing its format would change every digest.
   */
  readonly #descriptionByPath = new Map<string, string>();
  readonly #hasShebangByPath = new Map<string, boolean>();
  readonly #directories = new Set<string>();
  readonly #hosts = new Set<string>();
  #entryCount = 0;
  #sizeBytes = 0;

  constructor(options: ArtifactArchiveOptions) {
    this.#options = options;
  }

  async addEntry(entry: TarEntry): Promise<void> {
    const { path: rawPath, type, size, linkpath } = entry.header;
    const path = resolvePath("/", rawPath).slice(1);
    if (rawPath.startsWith("/") || rawPath.split("/").includes(".."))
      throw createArchiveError(`${rawPath} is outside the archive's root directory`);
    this.#sizeBytes += size;
    if (++this.#entryCount > MAX.bundleEntries || this.#sizeBytes > MAX.bundleBytes) {
      throw new ApiError(
        "too_large",
        `file: must unpack to at most ${MAX.bundleEntries} entries and ${MAX.bundleBytes} bytes`,
        "file",
      );
    }
    if (path === "" || APPLE_DOUBLE_PATH.test(path)) return;
    if (this.#descriptionByPath.has(path) || (this.#directories.has(path) && type !== "Directory"))
      throw createArchiveError(`${path} is in the archive twice`);

    if (type === "File" || type === "OldFile") return this.#addFile(path, entry);
    if (type === "Directory") {
      this.#directories.add(path);
      this.#openOutputEntry({ name: path, type: "directory", mode: 0o755 });
    } else if (type === "SymbolicLink" && isSymlinkContained(path, linkpath ?? "/")) {
      this.#descriptionByPath.set(path, `link ${linkpath}`);
      this.#openOutputEntry({ name: path, type: "symlink", linkname: linkpath });
    } else {
      throw createArchiveError(
        `${path} must be a file, a directory or a symlink that stays inside the archive; tar's --hard-dereference removes hard links`,
      );
    }
  }

  /** Runs the checks that need every entry, ends `output`, and returns the manifest. */
  finalizeArchive(): ArtifactManifest {
    if (this.#hasShebangByPath.size === 0) throw createArchiveError("must be a tar or tar.gz with at least one file");
    const descriptions = [...this.#descriptionByPath].sort(([a], [b]) => (a < b ? -1 : 1));
    for (const [path] of descriptions) {
      for (let ancestor = getParentPath(`/${path}`); ancestor !== "/"; ancestor = getParentPath(ancestor)) {
        if (this.#descriptionByPath.has(ancestor.slice(1)))
          throw createArchiveError(`${path} is beneath a file or a symlink`);
      }
    }
    this.output.finalize();
    const salt = this.#options.unique ? randomUUID() : "";
    return {
      digest: `sha256:${createHash("sha256").update(salt).update(JSON.stringify(descriptions)).digest("hex")}`,
      hosts: [...this.#hosts].sort(),
      files: Object.fromEntries(this.#hasShebangByPath),
      sizeBytes: this.#sizeBytes,
    };
  }

  async #addFile(path: string, { header, content }: TarEntry): Promise<void> {
    const hash = createHash("sha256");
    let shouldScan = isSourceFile(path);
    let unscannedText = "";
    // The output header contains the mode, which depends on the first two bytes. Chunks are buffered until those arrive.
    let firstBytes = "";
    const bufferedChunks: Buffer[] = [];
    let outputEntry: ReturnType<Pack["entry"]> | undefined;
    // A shebang makes a file executable, because the archive may come from a system that has no file modes.
    const getMode = () =>
      (firstBytes === SHEBANG && !this.#options.exact_modes) || (header.mode ?? 0) & 0o100 ? 0o755 : 0o644;
    const openFileEntry = () => this.#openOutputEntry({ name: path, size: header.size, mode: getMode() });
    for await (const chunk of content) {
      hash.update(chunk);
      firstBytes += chunk.toString("latin1", 0, SHEBANG.length - firstBytes.length);
      // A NUL byte marks a binary file. Above the host limit the artifact can be mounted but not prepared, so further
      // hosts do not matter.
      shouldScan &&= !chunk.includes(0) && this.#hosts.size <= MAX.listEntries;
      if (shouldScan) unscannedText = this.#scanForHosts(unscannedText + chunk.toString("latin1"));
      bufferedChunks.push(chunk);
      if (firstBytes.length < SHEBANG.length) continue;
      outputEntry ??= openFileEntry();
      if (!outputEntry.write(Buffer.concat(bufferedChunks.splice(0)))) await once(outputEntry, "drain");
    }
    if (shouldScan) this.#scanForHosts(`${unscannedText}\n`);
    (outputEntry ?? openFileEntry()).end(Buffer.concat(bufferedChunks));
    this.#hasShebangByPath.set(path, firstBytes === SHEBANG);
    this.#descriptionByPath.set(path, `file ${getMode()} ${hash.digest("hex")}`);
  }

  /** Destroying `output` also emits the error on each pending entry, which would crash the process without a listener. */
  #openOutputEntry(header: Parameters<Pack["entry"]>[0]) {
    return this.output.entry(header).on("error", () => {});
  }

  /** Records the hosts of the URLs in `text`. Returns the unscanned suffix, which may be an incomplete URL. */
  #scanForHosts(text: string): string {
    const suffix = /[\w.:/@%-]*$/.exec(text.slice(-MAX_URL_PREFIX_LENGTH))?.[0] ?? "";
    for (const host of extractUrlHosts(text.slice(0, text.length - suffix.length))) this.#hosts.add(host);
    return suffix;
  }
}

async function buildArchive(builder: ArtifactArchiveBuilder, upload: Readable): Promise<ArtifactManifest> {
  for await (const entry of readTarEntries(upload)) await builder.addEntry(entry);
  return builder.finalizeArchive();
}

/**
 * Returns the normalized `tar` stream and its `manifest`. The manifest settles only if `tar` is consumed. If the upload
 * is invalid, both fail with the same error.
 */
export function readArtifactArchive(
  upload: Readable,
  options: ArtifactArchiveOptions = {},
): { tar: Readable; manifest: Promise<ArtifactManifest> } {
  const builder = new ArtifactArchiveBuilder(options);
  const manifest = buildArchive(builder, upload);
  const tar = new PassThrough().on("error", () => {});
  builder.output.on("error", () => {}).pipe(tar);
  manifest.catch((error) => {
    builder.output.destroy(error);
    tar.destroy(error);
  });
  return { tar, manifest };
}
