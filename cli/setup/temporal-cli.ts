import { existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { installCondaPackage } from "./conda.ts";
import { acquireFileLock } from "./file-lock.ts";
import { logProgress, SetupError } from "./messages.ts";
import { TEMPORAL_CLI_DIRECTORY } from "./paths.ts";
import { hasCommand, runSubprocess } from "./subprocess.ts";

const CACHED_EXECUTABLE = join(TEMPORAL_CLI_DIRECTORY, "temporal");

/** Downloads the latest release from Temporal's site to `prefix/bin/temporal`. curl honours the proxy variables. */
async function downloadTemporalCli(prefix: string): Promise<void> {
  logProgress("Downloading Temporal's CLI");
  const architecture = process.arch === "arm64" ? "arm64" : "amd64";
  const url = `https://temporal.download/cli/archive/latest?platform=${process.platform}&arch=${architecture}`;
  const archivePath = join(prefix, "temporal.tar.gz");
  await mkdir(join(prefix, "bin"), { recursive: true });
  try {
    await runSubprocess("curl", ["-fsSL", "--output", archivePath, url]);
    await runSubprocess("tar", ["-xzf", archivePath, "-C", join(prefix, "bin"), "temporal"]);
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    throw new SetupError(
      `${error.message}\nTemporal's CLI could not be fetched: install it, so that 'temporal' is on PATH.`,
    );
  }
}

/** Fetches Temporal's CLI into `TEMPORAL_CLI_DIRECTORY`, unless it is there or on `PATH`. */
export async function ensureTemporalCli(): Promise<void> {
  if (hasCommand("temporal") || existsSync(CACHED_EXECUTABLE)) return;
  using _lock = await acquireFileLock(`${TEMPORAL_CLI_DIRECTORY}.lock`);
  if (existsSync(CACHED_EXECUTABLE)) return;
  const prefix = `${TEMPORAL_CLI_DIRECTORY}.part`;
  await rm(prefix, { recursive: true, force: true });
  if (!(await installCondaPackage("temporalio-cli", prefix))) await downloadTemporalCli(prefix);
  await mkdir(TEMPORAL_CLI_DIRECTORY, { recursive: true });
  // The executable is self-contained, and the atomic rename keeps a partial download from being used.
  await rename(join(prefix, "bin", "temporal"), CACHED_EXECUTABLE);
  await rm(prefix, { recursive: true });
}
