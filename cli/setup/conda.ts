import { rm } from "node:fs/promises";
import { logProgress } from "./messages.ts";
import { hasCommand, runSubprocess, SubprocessError } from "./subprocess.ts";

const CONDA_CLIENTS = ["micromamba", "mamba", "conda"];

/**
 * Installs a conda-forge package into the new directory `prefix`, with the first installed client that succeeds.
 * Returns false, and leaves no `prefix`, if none does.
 */
export async function installCondaPackage(packageSpec: string, prefix: string): Promise<boolean> {
  for (const client of CONDA_CLIENTS.filter(hasCommand)) {
    logProgress(`Fetching ${packageSpec} with ${client}`);
    try {
      await runSubprocess(client, [
        "create",
        "-y",
        "-p",
        prefix,
        "--override-channels",
        "-c",
        "conda-forge",
        packageSpec,
      ]);
      return true;
    } catch (error) {
      if (!(error instanceof SubprocessError)) throw error;
      process.stderr.write(`${error.message}\n`);
      await rm(prefix, { recursive: true, force: true });
    }
  }
  return false;
}
