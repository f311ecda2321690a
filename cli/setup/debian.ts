import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { acquireFileLock } from "./file-lock.ts";
import { logProgress } from "./messages.ts";
import { CACHE_DIRECTORY } from "./paths.ts";
import { runSubprocess, tryRunSubprocess } from "./subprocess.ts";

const OS_RELEASE_PATH = "/etc/os-release";

export function isRootOnDebian(): boolean {
  if (process.geteuid?.() !== 0 || !existsSync(OS_RELEASE_PATH)) return false;
  return /^ID=debian$/m.test(readFileSync(OS_RELEASE_PATH, "utf8"));
}

async function arePackagesInstalled(packages: string[]): Promise<boolean> {
  const statuses = await tryRunSubprocess("dpkg-query", ["--show", `--showformat=\${db:Status-Status}\n`, ...packages]);
  return statuses?.split("\n").every((status) => status === "installed") ?? false;
}

/** Installs Debian packages on this machine, unless all of them are installed. Requires root. */
export async function installDebianPackages(packages: string[]): Promise<void> {
  if (await arePackagesInstalled(packages)) return;
  using _lock = await acquireFileLock(join(CACHE_DIRECTORY, "apt.lock"));
  if (await arePackagesInstalled(packages)) return;
  logProgress(`Installing Debian packages: ${packages.join(" ")}`);
  const options = { env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } };
  // An interrupted installation blocks every later one until it is completed.
  await tryRunSubprocess("dpkg", ["--configure", "--pending"], options);
  // A broken third-party source fails the update, but leaves Debian's own package lists usable.
  await tryRunSubprocess("apt-get", ["update"], options);
  const installArgs = ["install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"];
  await runSubprocess("apt-get", [...installArgs, ...packages], options);
}
