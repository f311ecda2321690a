/** Lists the entries of a local directory that are uploaded as an artifact. */
import { lstatSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { isSymlinkContained } from "../../core/exec/paths.ts";
import { MAX } from "../../core/limits.ts";
import { formatByteSize, formatTruncatedList } from "../output/format.ts";
import { IgnoreRules } from "./ignore-rules.ts";

/** `name` is the path relative to the project's root. */
export type ProjectEntry = { name: string } & (
  | { type: "file"; size: number; isExecutable: boolean }
  | { type: "directory" }
  | { type: "symlink"; linkname: string }
);

export interface Project {
  /** The real path of the project directory. */
  root: string;
  entries: ProjectEntry[];
  fileCount: number;
  totalBytes: number;
  /** Warnings about entries that are skipped although no ignore rule matches them. */
  notes: string[];
}

/** Returns a symlink's target as a relative path that an artifact accepts, or undefined if it is outside `root`. */
function findContainedTarget(root: string, name: string): string | undefined {
  const path = join(root, name);
  const target = readlinkSync(path);
  if (isSymlinkContained(name, target)) return target;
  const relativeTarget = relative(dirname(path), resolve(dirname(path), target)) || ".";
  return !isAbsolute(relativeTarget) && isSymlinkContained(name, relativeTarget) ? relativeTarget : undefined;
}

/** Creates the error for a project that exceeds `limit`. It names the top-level entry with the largest total size. */
function createTooLargeError({ entries }: Project, limit: string, getSize: (entry: ProjectEntry) => number): Error {
  const sizeByTopLevelName = new Map<string, number>();
  for (const entry of entries) {
    const [name = ""] = entry.name.split("/");
    sizeByTopLevelName.set(name, (sizeByTopLevelName.get(name) ?? 0) + getSize(entry));
  }
  const [[largestName] = [""]] = [...sizeByTopLevelName].sort(([, a], [, b]) => b - a);
  const remediation = largestName === ".git" ? "add --no-git" : "list unneeded paths in .gitignore";
  return new Error(`contains more than ${limit}, and its largest entry is ${largestName}; ${remediation}`);
}

/**
 * Lists the entries of `directory` that git does not ignore. Throws if there is no file, or an artifact limit is
 * exceeded.
 */
export function scanProject(directory: string, includesGit: boolean): Project {
  const root = realpathSync(directory);
  const project: Project = { root, entries: [], fileCount: 0, totalBytes: 0, notes: [] };
  const skippedNames: string[] = [];

  function addEntry(entry: ProjectEntry): void {
    project.entries.push(entry);
    if (entry.type === "file") {
      project.fileCount += 1;
      project.totalBytes += entry.size;
    }
    if (project.entries.length > MAX.bundleEntries)
      throw createTooLargeError(project, `${MAX.bundleEntries} files and directories`, () => 1);
    if (project.totalBytes > MAX.bundleBytes)
      throw createTooLargeError(project, formatByteSize(MAX.bundleBytes), (item) => ("size" in item ? item.size : 0));
  }

  /** `ignoreRules` is undefined inside `.git`. */
  function walkDirectory(prefix: string, ignoreRules: IgnoreRules | undefined): void {
    for (const baseName of readdirSync(join(root, prefix)).sort()) {
      const name = prefix + baseName;
      // Undefined if the entry was removed after `readdirSync`, or if its name is not valid UTF-8.
      const stats = lstatSync(join(root, name), { throwIfNoEntry: false });
      const isDirectory = Boolean(stats?.isDirectory());
      if (baseName === ".git" ? !includesGit : ignoreRules?.isIgnored(baseName, isDirectory)) continue;
      const linkname = stats?.isSymbolicLink() && findContainedTarget(root, name);
      if (name === ".git" && !isDirectory) project.notes.push("Skipped .git, which points to another directory.");
      else if (linkname) addEntry({ name, type: "symlink", linkname });
      else if (stats?.isFile())
        addEntry({ name, type: "file", size: stats.size, isExecutable: (stats.mode & 0o100) !== 0 });
      else if (isDirectory) {
        addEntry({ name, type: "directory" });
        walkDirectory(`${name}/`, baseName === ".git" ? undefined : ignoreRules?.enterDirectory(baseName));
      } else if (ignoreRules) skippedNames.push(name);
    }
  }

  walkDirectory("", IgnoreRules.forDirectory(root));
  if (project.fileCount === 0) throw new Error("contains no files, apart from ignored ones");
  if (skippedNames.length > 0) {
    const names = formatTruncatedList(skippedNames);
    project.notes.push(`Skipped special files and symlinks that point outside the directory: ${names}.`);
  }
  return project;
}
