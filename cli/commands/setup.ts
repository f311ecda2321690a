import { loadSettings } from "../../platform/config/dev-state.ts";
import { addToolCacheToPath, checkEngine } from "../dev/prerequisites.ts";
import { printWarning } from "../output/print.ts";
import { findDefaultEngineUrl } from "../setup/docker-engine.ts";
import { runEntryPoint } from "../setup/entry-point.ts";
import { ensureProductImages } from "../setup/images.ts";
import { logProgress, SetupError } from "../setup/messages.ts";
import { hasCommand } from "../setup/subprocess.ts";
import { ensureTemporalCli } from "../setup/temporal-cli.ts";

/** `berth setup`: installs the prerequisites of `berth dev`, which are Temporal's CLI and Berth's two images. */
export async function installPrerequisites(): Promise<void> {
  await runEntryPoint(async () => {
    if (!hasCommand("docker")) throw new SetupError("The docker command is not on PATH. Install Docker.");
    if (!(await findDefaultEngineUrl())) {
      throw new SetupError("No Docker engine responds to 'docker info'. Start Docker, or set DOCKER_HOST.");
    }
    if (!process.env.TEMPORAL_ADDRESS) await ensureTemporalCli();
    await ensureProductImages();
    logProgress("Setup is complete. Start Berth with: berth dev");
  });
}

/**
 * Adds the cached Temporal CLI to `PATH`, and warns about missing images: Berth starts without them, and only the first
 * session would fail. `berth dev` reports an unavailable engine itself.
 */
export async function prepareForDev(): Promise<void> {
  addToolCacheToPath();
  const [, ...images] = await checkEngine(loadSettings());
  for (const { ok, detail, remediation } of images) if (!ok) printWarning(`${detail}. ${remediation}`);
}
