/**
 * `node scripts/setup-task.ts TASK [ARGUMENT...]`: gives the shell scripts access to cli/setup/.
 * A task's result goes to stdout. It runs before `npm ci`, so it imports no dependency.
 */
import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buildCheckout, installCheckoutDependencies, installDependencies } from "../cli/setup/checkout.ts";
import { installCondaPackage } from "../cli/setup/conda.ts";
import { installDebianPackages } from "../cli/setup/debian.ts";
import { findDefaultEngineUrl, selectEngine } from "../cli/setup/docker-engine.ts";
import { runEntryPoint } from "../cli/setup/entry-point.ts";
import { acquireFileLock } from "../cli/setup/file-lock.ts";
import {
  ensureProductImages,
  getBaseImage,
  IMAGE_SOURCES,
  PRODUCT_IMAGE_NAMES,
  selectImageSource,
} from "../cli/setup/images.ts";
import { SetupError } from "../cli/setup/messages.ts";
import { CACHE_DIRECTORY, TEMPORAL_CLI_DIRECTORY } from "../cli/setup/paths.ts";
import { ensureTemporalCli } from "../cli/setup/temporal-cli.ts";

function parseChoice<Choice extends string>(parameter: string, choices: readonly Choice[], value?: string): Choice {
  const choice = choices.find((candidate) => candidate === value);
  if (!choice) throw new SetupError(`${parameter} must be one of ${choices.join(", ")}; got '${value ?? ""}'.`);
  return choice;
}

/** Installs a conda-forge package into the cache, unless it is there, and returns its prefix. */
async function installTool(packageSpec: string): Promise<string> {
  const prefix = join(CACHE_DIRECTORY, "tools", packageSpec.replace("=", "-"));
  const markerPath = join(prefix, ".complete");
  using _lock = await acquireFileLock(`${prefix}.lock`);
  if (existsSync(markerPath)) return prefix;
  await rm(prefix, { recursive: true, force: true });
  if (!(await installCondaPackage(packageSpec, prefix))) {
    throw new SetupError(
      `${packageSpec} could not be fetched from conda-forge, which needs micromamba, mamba or conda.`,
    );
  }
  await writeFile(markerPath, "");
  return prefix;
}

async function getDefaultEngineUrl(): Promise<string> {
  const url = await findDefaultEngineUrl();
  if (!url) throw new SetupError("No Docker engine responds to 'docker info'.");
  return url;
}

const TASKS: Record<string, (...args: string[]) => unknown> = {
  "build-checkout": buildCheckout,
  "install-dependencies": installCheckoutDependencies,
  "install-bench-dependencies": () => installDependencies("bench", ["--ignore-scripts"]),
  "install-debian-packages": (...packages) => installDebianPackages(packages),
  "install-tool": installTool,
  "ensure-temporal-cli": ensureTemporalCli,
  "get-temporal-cli-directory": () => TEMPORAL_CLI_DIRECTORY,
  "select-engine": async () => (await selectEngine()).kind,
  "get-default-engine-url": getDefaultEngineUrl,
  "get-base-image": getBaseImage,
  "select-image-source": selectImageSource,
  // An empty `source` is selected when a build needs it.
  "ensure-product-images": (source, ...names) =>
    ensureProductImages(
      names.map((name) => parseChoice("NAME", PRODUCT_IMAGE_NAMES, name)),
      source ? parseChoice("SOURCE", IMAGE_SOURCES, source) : undefined,
    ),
};

await runEntryPoint(async () => {
  const [taskName, ...args] = process.argv.slice(2);
  const result = await TASKS[parseChoice("TASK", Object.keys(TASKS), taskName)]?.(...args);
  if (result !== undefined) process.stdout.write(`${result}\n`);
});
