import { type EnvOverrides, runOrThrow, runProcess } from "./processes.ts";

/** Runs the `docker` CLI and returns its trimmed stdout. `env.DOCKER_HOST` selects an engine other than the lab's. */
export const runDocker = (args: string[], env: EnvOverrides = {}) => runOrThrow("docker", args, env);

/** Runs a `docker` listing command, such as `ps -q`, and returns its output lines. */
export async function listDockerObjects(args: string[], env: EnvOverrides = {}): Promise<string[]> {
  return (await runDocker(args, env)).split("\n").filter(Boolean);
}

/** Removes an installation's containers and cached images. Ignores errors, because a test may have stopped the engine. */
export async function removeInstallationObjects(installationId: string, env: EnvOverrides): Promise<void> {
  const filter = ["--filter", `label=berth.installation=${installationId}`];
  const containerIds = await listDockerObjects(["ps", "-aq", ...filter], env).catch(() => []);
  await runProcess("docker", ["rm", "-fv", ...containerIds], env);
  // Not `image prune`: with the containerd store it ignores the filter when it deletes leases, which fails every commit
  // and build that another test has in progress on the engine.
  const imageIds = await listDockerObjects(["images", "-aq", ...filter], env).catch(() => []);
  if (imageIds.length > 0) await runProcess("docker", ["rmi", "-f", ...imageIds], env);
}
