/** Prepares a git checkout of Berth: its dependencies and its build. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { acquireFileLock } from "./file-lock.ts";
import { hashFiles, hashText } from "./hash.ts";
import { logProgress } from "./messages.ts";
import { CACHE_DIRECTORY, PACKAGE_ROOT } from "./paths.ts";
import { runSubprocess } from "./subprocess.ts";

/**
 * Runs `npm ci` in `directory`, which is relative to the checkout, unless its lockfile and the ABI of Node.js
 * (which native addons depend on) are those of the last run.
 */
export async function installDependencies(directory: string, npmOptions: string[]): Promise<void> {
  const lockfilePath = join(directory, "package-lock.json");
  const stampPath = join(PACKAGE_ROOT, directory, "node_modules/.berth-installed");
  const expectedStamp = `${hashFiles([lockfilePath])} ${process.versions.modules}\n`;
  if (existsSync(stampPath) && readFileSync(stampPath, "utf8") === expectedStamp) return;
  logProgress(`Installing the dependencies in ${lockfilePath}`);
  await runSubprocess("npm", ["ci", "--no-audit", "--no-fund", ...npmOptions], { cwd: join(PACKAGE_ROOT, directory) });
  writeFileSync(stampPath, expectedStamp);
}

export const installCheckoutDependencies = () => installDependencies(".", ["--include=dev"]);

/** Installs the dependencies and builds Berth. Concurrent calls for one checkout run in sequence. */
export async function buildCheckout(): Promise<void> {
  // `npm ci` empties node_modules, so the lock file is outside it.
  using _lock = await acquireFileLock(join(CACHE_DIRECTORY, `checkout-${hashText(PACKAGE_ROOT)}.lock`));
  await installCheckoutDependencies();
  logProgress("Building Berth");
  await runSubprocess("npm", ["run", "build"], { cwd: PACKAGE_ROOT });
}
