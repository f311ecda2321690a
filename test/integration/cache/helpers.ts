import type { Build, Pool } from "../../../core/schemas/responses/builds.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { type EnvOverrides, runProcess } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";
import { getContainerId } from "../crash/helpers.ts";
import { MockUpstream } from "./mock-upstream.ts";

/** Identifies an environment. It is also a complete session request. */
export interface EnvironmentReference {
  environment_id: string;
}

/** Starts a mock upstream server, and an installation whose sandboxes can connect to it and default to busybox. */
export async function startWithUpstream(env: EnvOverrides = {}): Promise<[Installation, MockUpstream]> {
  const upstream = await MockUpstream.start();
  const BERTH_ALLOWED_PRIVATE_HOSTS = `${upstream.address},${LAB.hostAddress}`;
  const settings = { BERTH_DEFAULT_IMAGE: LAB.busyboxImage, BERTH_ALLOWED_PRIVATE_HOSTS, ...env };
  return [await Installation.start(settings), upstream];
}

export const buildCachedStep = (command: string, extraFields: object = {}) => ({
  command,
  cache: true,
  ...extraFields,
});

/** Builds a cached step that writes a different value to `/${filename}` each time that it runs. */
export const buildRandomValueStep = (filename: string) =>
  buildCachedStep(`cat /proc/sys/kernel/random/uuid >/${filename}`);

/** Builds a cached step that writes `sizeBytes` of incompressible data to `/${filename}`. */
export const buildRandomDataStep = (filename: string, sizeBytes: number) =>
  buildCachedStep(`head -c ${sizeBytes} /dev/urandom >/${filename}`);

export const listCommandStates = ({ steps }: Session | Build) =>
  steps.filter(({ kind }) => kind === "command").map(({ state }) => state);

export async function createTestEnvironment(berth: Installation, config: object): Promise<EnvironmentReference> {
  return { environment_id: (await berth.call("POST", "environments", { name: "test", config })).id };
}

export const updateEnvironmentConfig = (berth: Installation, environment: EnvironmentReference, config: object) =>
  berth.call("POST", `environments/${environment.environment_id}`, { config });

/** Starts a build of the environment's stage. With `fresh`, the build ignores the cache. */
export async function startEnvironmentBuild(
  berth: Installation,
  { environment_id }: EnvironmentReference,
  { fresh = false } = {},
): Promise<Build> {
  return (await berth.call("POST", `environments/${environment_id}/builds`, { fresh })).data[0];
}

export const waitForBuildResult = (berth: Installation, { id }: { id: string }): Promise<Build> =>
  berth.call("GET", `builds/${id}?wait=110`);

export const runEnvironmentBuild = async (berth: Installation, environment: EnvironmentReference, options = {}) =>
  waitForBuildResult(berth, await startEnvironmentBuild(berth, environment, options));

/** Makes every cache entry a minute older, which ends the grace period that protects a recent one from eviction. */
export const backdateCacheEntries = (berth: Installation) =>
  berth.query("update cache_entries set used_at = used_at - 60000");

export const getSandboxImageId = (berth: Installation, session: Session) =>
  runDocker(["inspect", "--format", "{{.Image}}", getContainerId(session)], berth.env);

/** Returns true if the installation's engine has a container or an image with this ID. */
export async function dockerObjectExists(berth: Installation, id: string): Promise<boolean> {
  const { code, stderr } = await runProcess("docker", ["inspect", id], berth.env);
  if (code !== 0 && !/no such object/i.test(stderr)) throw new Error(`docker inspect ${id} failed: ${stderr}`);
  return code === 0;
}

/** Waits until none of the containers or images `ids` exists. */
export async function waitForDockerObjectRemoval(berth: Installation, ...ids: string[]): Promise<void> {
  for (const id of ids) await waitUntil(`${id} is removed`, async () => !(await dockerObjectExists(berth, id)));
}

/** Deletes a session, and waits until its container is removed. */
export async function deleteSessionAndWait(berth: Installation, session: Session): Promise<void> {
  await berth.call("DELETE", `sessions/${session.id}`);
  await waitForDockerObjectRemoval(berth, getContainerId(session));
}

export const getEnvironmentPool = (berth: Installation, { environment_id }: EnvironmentReference): Promise<Pool> =>
  berth.call("GET", `environments/${environment_id}/pool`);

/** Waits until the pool is full and contains none of the containers `excludedIds`. Returns its container IDs. */
export function waitForFullPool(
  berth: Installation,
  environment: EnvironmentReference,
  excludedIds: string[] = [],
): Promise<string[]> {
  // `spare` is the stored purpose of a pooled sandbox's session row.
  const statement = `select container_id from sessions join sandboxes on sandboxes.id = sandbox_id
    where environment_id = ? and sessions.purpose = 'spare' and phase = 'ready'`;
  return waitUntil("the pool is full", async () => {
    const { size, ready } = await getEnvironmentPool(berth, environment);
    const ids = berth
      .query<{ container_id: string }>(statement, environment.environment_id)
      .map((row) => row.container_id);
    return ready === size && ids.length === size && !ids.some((id) => excludedIds.includes(id)) && ids;
  });
}

/**
 * Creates an image from busybox and one Dockerfile instruction, and returns its tag. The image has the installation's
 * label, so `berth.destroy` removes it.
 */
export async function deriveImage(berth: Installation, name: string, instruction: string): Promise<string> {
  const tag = `berth-test-${name}:${berth.id}`;
  const containerId = await runDocker(["create", LAB.busyboxImage, "true"]);
  const changes = [instruction, `LABEL berth.installation=${berth.id}`].flatMap((change) => ["--change", change]);
  await runDocker(["commit", ...changes, containerId, tag]);
  await runDocker(["rm", containerId]);
  return tag;
}
