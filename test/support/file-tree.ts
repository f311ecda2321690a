/** Writes files for a test. */
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** The content of each file, by relative path. A path with the suffix `*` is written without it, as an executable. */
export type FileTree = Record<string, string | Buffer>;

/** Writes `files` into `root`, and creates their parent directories. */
export function writeFiles(root: string, files: FileTree): void {
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name.replace(/\*$/, ""));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode: name.endsWith("*") ? 0o755 : 0o644 });
  }
}

/** Writes `files` into a new directory in `parent`, and returns its real path. Its name has spaces, to test quoting. */
export function createFileTree(parent: string, files: FileTree = {}): string {
  const root = realpathSync(mkdtempSync(join(parent, "my project ")));
  writeFiles(root, files);
  return root;
}

/** Writes one file into a new directory in `parent`, and returns its path. */
export const createFile = (parent: string, name: string, content: string | Buffer) =>
  join(createFileTree(parent, { [name]: content }), name);
