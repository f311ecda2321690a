/** Checks that this machine can run `berth dev`. */
import { execFile } from "node:child_process";
import { accessSync, constants, existsSync } from "node:fs";
import { delimiter, dirname } from "node:path";
import { promisify } from "node:util";
import type { Settings } from "../../platform/config/settings.ts";
import { type CheckResult, runCheck } from "../doctor/check.ts";
import { TEMPORAL_CLI_DIRECTORY } from "../setup/paths.ts";

const ENGINE_TIMEOUT_MS = 5000;
/** The images that `berth setup` builds. Any other image is pulled on first use. */
const LOCALLY_BUILT_IMAGE_PATTERN = /^berth-(sandbox|gateway):/;

/**
 * Appends the directory in which `berth setup` installs the Temporal CLI to `PATH`. An existing CLI takes precedence.
 */
export function addToolCacheToPath(): void {
  process.env.PATH = [process.env.PATH, TEMPORAL_CLI_DIRECTORY].join(delimiter);
}

function checkTemporalCli(): Promise<CheckResult> {
  return runCheck("Temporal's CLI", "Run berth setup to download it, or set TEMPORAL_ADDRESS.", async () => {
    const { stdout } = await promisify(execFile)("temporal", ["--version"]).catch((error) => {
      throw error.code === "ENOENT" ? new Error("temporal is not on PATH") : error;
    });
    return stdout.trim();
  });
}

/** Returns `path` if it exists, and otherwise its nearest existing ancestor. */
const findExistingAncestor = (path: string): string => (existsSync(path) ? path : findExistingAncestor(dirname(path)));

function checkDataDirectory({ BERTH_DATA_DIR }: Settings): Promise<CheckResult> {
  return runCheck("Data directory", "Set BERTH_DATA_DIR to a writable directory.", async () => {
    // The trailing slash makes the call fail for a path that is not a directory.
    accessSync(`${findExistingAncestor(BERTH_DATA_DIR)}/`, constants.W_OK);
    return BERTH_DATA_DIR;
  });
}

/** Checks the Docker engine and, if it responds, Berth's two images. The engine's result is first. */
export async function checkEngine(settings: Settings): Promise<CheckResult[]> {
  if (settings.BERTH_DOCKER === "off") return [];
  const { default: Docker } = await import("dockerode");
  // Called inside the checks, because the constructor throws if `DOCKER_HOST` is invalid.
  const createDockerClient = () => new Docker({ timeout: ENGINE_TIMEOUT_MS });
  const engineResult = await runCheck(
    "Docker",
    "Start Docker, or set DOCKER_HOST. If it is running, give this user access to its socket.",
    async () => `engine ${(await createDockerClient().version()).Version}`,
  );
  if (!engineResult.ok) return [engineResult];

  const checkImage = (checkName: string, image: string) =>
    runCheck(checkName, "Run berth setup to build it.", async () => {
      const isPresent = await createDockerClient()
        .getImage(image)
        .inspect()
        .then(Boolean, () => false);
      if (isPresent) return image;
      if (LOCALLY_BUILT_IMAGE_PATTERN.test(image)) throw new Error(`the engine does not have ${image}`);
      return `${image} will be pulled`;
    });
  const imageResults = await Promise.all([
    checkImage("Default image", settings.BERTH_DEFAULT_IMAGE),
    checkImage("Gateway image", settings.BERTH_GATEWAY_IMAGE),
  ]);
  return [engineResult, ...imageResults];
}

/** Checks the data directory, the Temporal CLI, the Docker engine and the images. */
export async function checkPrerequisites(settings: Settings): Promise<CheckResult[]> {
  addToolCacheToPath();
  const results = await Promise.all([
    checkDataDirectory(settings),
    process.env.TEMPORAL_ADDRESS ? [] : checkTemporalCli(),
    checkEngine(settings),
  ]);
  return results.flat();
}
