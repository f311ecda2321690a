/** Builds a released version from git history. It imports no package, so the setup can run it during `npm ci`. */
import { existsSync } from "node:fs";
import { mkdir, mkdtempDisposable, rename } from "node:fs/promises";
import { join } from "node:path";
import { CACHE_DIRECTORY } from "../../cli/setup/paths.ts";
import { runOrThrow } from "./processes.ts";

/** The latest release. The upgrade test upgrades from it. */
export const RELEASED_COMMIT = "dc0783a";

const RELEASES_DIRECTORY = join(CACHE_DIRECTORY, "releases");

/** Without optimization, a release's better-sqlite3 addon compiles in about 30 s instead of 2 minutes. */
const ADDON_BUILD_ENV = { CFLAGS: "-O0", CXXFLAGS: "-O0", JOBS: "max" };

/** Runs the commit's own `npm ci` and `npm run build` on its unmodified sources. */
async function buildCommit(commitId: string, outputDirectory: string): Promise<void> {
  const archivePath = `${outputDirectory}.tar`;
  await mkdir(outputDirectory);
  await runOrThrow("git", ["archive", "--output", archivePath, commitId]);
  await runOrThrow("tar", ["-xf", archivePath, "-C", outputDirectory]);
  const runNpm = (...args: string[]) => runOrThrow("npm", ["--prefix", outputDirectory, ...args], ADDON_BUILD_ENV);
  await runNpm("ci", "--include=dev", "--prefer-offline", "--no-audit", "--no-fund");
  await runNpm("run", "build");
}

/**
 * Returns the path of the `berth` command of `commit`, and builds it first unless it is cached. The cache key is the
 * commit ID and the Node.js ABI version, for which native addons are compiled.
 */
export async function prepareRelease(commit = RELEASED_COMMIT): Promise<string> {
  const commitId = await runOrThrow("git", ["rev-parse", "--verify", `${commit}^{commit}`]).catch((cause) => {
    throw new Error(`Commit ${commit} is not in this clone. If it is shallow, run git fetch --unshallow.`, { cause });
  });
  const releaseDirectory = join(RELEASES_DIRECTORY, `${commitId}-abi${process.versions.modules}`);
  const cliPath = join(releaseDirectory, "dist/cli/main.js");
  if (existsSync(cliPath)) return cliPath;

  await mkdir(RELEASES_DIRECTORY, { recursive: true });
  await using temporary = await mkdtempDisposable(join(RELEASES_DIRECTORY, "building-"));
  const buildDirectory = join(temporary.path, "berth");
  await buildCommit(commitId, buildDirectory);
  // The rename is atomic, so the cache never has a partial build. It fails if a concurrent build finished first.
  await rename(buildDirectory, releaseDirectory).catch((error) => {
    if (!existsSync(cliPath)) throw error;
  });
  return cliPath;
}
