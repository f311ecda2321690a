import { join } from "node:path";
import { isRootOnDebian } from "./debian.ts";
import { logProgress, SetupError } from "./messages.ts";
import { PACKAGE_ROOT } from "./paths.ts";
import { runSubprocess, tryRunSubprocess } from "./subprocess.ts";

/** Exists in a checkout, and not in the installed package. */
export const LAB_SCRIPT = join(PACKAGE_ROOT, "scripts/lab");

export interface EngineSelection {
  /** `default` is the engine that the `docker` command uses. `isolated` is the lab's, which has no external route. */
  kind: "default" | "isolated";
  /** The value for `DOCKER_HOST`. */
  url: string;
}

/** Returns the URL of the engine that the `docker` command uses, or `undefined` if that engine does not respond. */
export async function findDefaultEngineUrl(): Promise<string | undefined> {
  // Some clients exit with code 0 and empty fields when they cannot connect.
  if (!(await tryRunSubprocess("docker", ["info", "--format", "{{.ID}}{{.ServerVersion}}"]))) return undefined;
  if (process.env.DOCKER_HOST) return process.env.DOCKER_HOST;
  // Berth does not read Docker contexts, so the current context is resolved to a URL.
  const url = await tryRunSubprocess("docker", ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
  return url ?? "unix:///var/run/docker.sock";
}

/**
 * Selects the engine for a checkout. As root on Debian, it is the isolated engine if `DOCKER_HOST` names it, or if
 * `DOCKER_HOST` is unset and no engine responds. Otherwise it is the default engine.
 */
export async function selectEngine(): Promise<EngineSelection> {
  const requestedUrl = process.env.DOCKER_HOST;
  const isolatedUrl = isRootOnDebian() ? await runSubprocess("bash", [LAB_SCRIPT, "url"]) : undefined;
  if (!requestedUrl || requestedUrl !== isolatedUrl) {
    const url = await findDefaultEngineUrl();
    if (url) {
      logProgress(`Using the Docker engine at ${url}`);
      return { kind: "default", url };
    }
    if (requestedUrl) {
      throw new SetupError(
        `Berth needs a Docker engine, and 'docker info' cannot connect to DOCKER_HOST (${requestedUrl}).`,
      );
    }
  }
  if (!isolatedUrl) {
    throw new SetupError(
      "Berth needs a Docker engine: install or start one, so that 'docker info' works for this user.",
    );
  }
  logProgress("Using an isolated Docker engine, whose containers have no external route");
  return { kind: "isolated", url: isolatedUrl };
}
