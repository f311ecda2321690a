/** Operations on POSIX paths inside a sandbox. None of them accesses a file system. */

/** The directory that Berth reserves in every sandbox. */
export const BERTH_DIR = "/.berth";

/** The run journal's directory. It keeps the name `ledger`, because workers attach to commands of earlier versions. */
export const RUN_JOURNAL_DIR = `${BERTH_DIR}/ledger`;

/** Resolves `path` against `baseDirectory`, and returns a normalized absolute path. */
export function resolvePath(baseDirectory: string, path: string): string {
  const segments: string[] = [];
  for (const segment of (path.startsWith("/") ? path : `${baseDirectory}/${path}`).split("/")) {
    if (segment === "..") segments.pop();
    else if (segment !== "" && segment !== ".") segments.push(segment);
  }
  return `/${segments.join("/")}`;
}

/** Returns true if `path` is `directory` or a descendant of it. Both must be normalized absolute paths. */
export function isPathWithin(directory: string, path: string): boolean {
  return directory === "/" || path === directory || path.startsWith(`${directory}/`);
}

export function getParentPath(path: string): string {
  return resolvePath(path, "..");
}

/**
 * Returns true if the symlink at the relative path `linkPath` in an archive points inside the archive. `target` may
 * have `..` segments only at its start; a later one could escape through another symlink.
 */
export function isSymlinkContained(linkPath: string, target: string): boolean {
  const [, parentSegments = "", remainder = ""] = /^((?:\.\.(?:\/|$))*)(.*)$/s.exec(target) ?? [];
  const parentSegmentCount = Math.ceil(parentSegments.length / "../".length);
  return (
    !remainder.startsWith("/") &&
    !remainder.split("/").includes("..") &&
    parentSegmentCount < linkPath.split("/").length
  );
}
