/** Creates and extracts the tar archives in which `berth cp` transfers a directory. */
import { mkdirSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { create, extract, type ReadEntry } from "tar";
import { getErrorMessage } from "../../core/errors.ts";
import { isPathWithin } from "../../core/exec/paths.ts";
import { EXIT_CODES } from "../exit-codes.ts";
import { printWarning } from "../output/print.ts";

/** Streams a tar archive of `directory`. Sockets, FIFOs and devices are skipped; any other problem fails the stream. */
export function createDirectoryArchive(directory: string): AsyncIterable<Uint8Array> {
  return create(
    {
      cwd: directory,
      portable: true,
      strict: true,
      // With `strict`, an unsupported file type would be an error.
      filter: (_, stats) => "isFile" in stats && (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()),
    },
    ["."],
  );
}

/** Reports an entry that could not be extracted. Extraction continues, and the command exits with code 1. */
function reportEntryError(message: string): void {
  printWarning(message);
  process.exitCode = EXIT_CODES.failed;
}

/** Creates a symlink inside `root`, which must be a real path. Its target is not restricted. */
function createSymlink(root: string, { path, linkpath = "" }: ReadEntry): void {
  const symlinkPath = join(root, path);
  if (symlinkPath === root || !isPathWithin(root, realpathSync(dirname(symlinkPath))))
    throw new Error("is outside the target directory");
  rmSync(symlinkPath, { force: true });
  symlinkSync(linkpath, symlinkPath);
}

/**
 * Extracts an archive that a sandbox created into `directory`. No entry is written outside `directory`, and no owner
 * is restored. `tar` always clears the setuid, setgid and sticky bits.
 */
export async function extractUntrustedArchive(archive: Readable, directory: string): Promise<void> {
  mkdirSync(directory, { recursive: true });
  const symlinks: ReadEntry[] = [];
  // The stream can fail while `extract` writes its last files and no longer reads. `finished` reports that error below.
  archive.on("error", () => {});
  await extract({
    input: archive.iterator({ destroyOnReturn: false }),
    cwd: directory,
    preserveOwner: false,
    // Symlinks are created last, so that they keep their targets and no file is written through one.
    filter(_, entry) {
      if (entry.type === "SymbolicLink") symlinks.push(entry);
      return entry.type !== "SymbolicLink";
    },
    onwarn: (_, message) => reportEntryError(String(message)),
  });
  // `extract` stops at the end-of-archive marker, but a failure of the sandbox's `tar` aborts the stream after it.
  await finished(archive.resume());
  const root = realpathSync(directory);
  for (const entry of symlinks) {
    try {
      createSymlink(root, entry);
    } catch (error) {
      reportEntryError(`${entry.path}: ${getErrorMessage(error)}`);
    }
  }
}
