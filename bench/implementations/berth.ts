/** Runs a workload on Berth over HTTP, and checks that each session used the pool and the cache as the workload specifies. */
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Pool } from "../../core/schemas/responses/builds.ts";
import type { Session } from "../../core/schemas/responses/sessions.ts";
import { DOCKER_LABEL } from "../../sandbox/providers/docker/labels.ts";
import type { Installation } from "../../test/support/installation.ts";
import { runOrThrow } from "../../test/support/processes.ts";
import { buildInlineFile } from "../../test/support/session-requests.ts";
import { waitUntil } from "../../test/support/wait.ts";
import { listContainersWithLabels } from "../docker.ts";
import { FILES_DIRECTORY, type SandboxLauncher, TOOLCHAIN, type Workload } from "../workload.ts";

const POOL_SIZE = 1;
const SETTLE_TIMEOUT_MS = 300_000;

const TOOLCHAIN_CONFIG = {
  packages: { apt: [TOOLCHAIN.package], npm: [TOOLCHAIN.package], pip: [TOOLCHAIN.package] },
  resources: [{ type: "git", url: TOOLCHAIN.url, mount_path: TOOLCHAIN.path }],
};

function buildFileResources(berth: Installation, { directory, berthTransfer }: NonNullable<Workload["files"]>) {
  return Promise.all(
    readdirSync(directory).map(async (name) => {
      const [source, mount_path] = [join(directory, name), join(FILES_DIRECTORY, name)];
      if (berthTransfer === "inline") return buildInlineFile(mount_path, readFileSync(source));
      const upload = ["-fsS", "-H", `x-api-key: ${berth.apiKey}`, "-F", `file=@${source}`, `${berth.url}/v1/files`];
      return { type: "file", file_id: JSON.parse(await runOrThrow("curl", upload)).id as string, mount_path };
    }),
  );
}

function assertExpectedProvisioning({ sandbox, cache }: Session, { pool = false, toolchain }: Workload): void {
  if (sandbox?.warm !== pool) throw new Error(`sandbox.warm is ${sandbox?.warm}, but the workload expects ${pool}.`);
  if (toolchain && cache?.status !== (toolchain === "prebuilt" ? "hit" : "miss"))
    throw new Error(`Unexpected cache status for a ${toolchain} toolchain: ${JSON.stringify(cache)}.`);
}

/** Waits until the installation has exactly `expectedCount` sandbox containers. */
export function waitForSandboxCount(berth: Installation, expectedCount = 0): Promise<unknown> {
  const labels = [`${DOCKER_LABEL.installation}=${berth.id}`, `${DOCKER_LABEL.role}=sandbox`];
  const isIdle = async () => (await listContainersWithLabels(...labels)).length === expectedCount;
  return waitUntil("Berth has cleaned up", isIdle, SETTLE_TIMEOUT_MS);
}

export async function createBerthLauncher(berth: Installation, workload: Workload): Promise<SandboxLauncher> {
  const { files, toolchain, pool } = workload;
  const config = { setup_commands: workload.steps, ...(toolchain && TOOLCHAIN_CONFIG) };
  const poolEnvironment =
    pool &&
    (await berth.call("POST", "environments", { name: "bench", config: { ...config, pool: { size: POOL_SIZE } } }));
  const uploadsEachTime = files?.berthTransfer === "uploaded in the timed part";
  const prepared = files && !uploadsEachTime ? await buildFileResources(berth, files) : [];

  async function isPoolFull(): Promise<boolean> {
    const { ready, error }: Pool = await berth.call("GET", `environments/${poolEnvironment.id}/pool`);
    if (error) throw new Error(error);
    return ready === POOL_SIZE;
  }

  return {
    async start() {
      // The variables are part of the cache key, so a new value forces a cache miss.
      const env = toolchain === "first build" ? { ROUND: randomUUID() } : undefined;
      const resources = uploadsEachTime ? await buildFileResources(berth, files) : prepared;
      const source = poolEnvironment ? { environment_id: poolEnvironment.id } : { config: { ...config, env } };
      const session = await berth.createReadySession({ ...source, resources });
      assertExpectedProvisioning(session, workload);
      return {
        run: (command) => berth.runShell(session, command),
        async remove() {
          await berth.call("DELETE", `sessions/${session.id}`);
          if (!uploadsEachTime) return;
          for (const file of resources) if ("file_id" in file) await berth.call("DELETE", `files/${file.file_id}`);
        },
      };
    },
    async waitUntilIdle() {
      if (poolEnvironment) await waitUntil("the pool is full", isPoolFull, SETTLE_TIMEOUT_MS);
      await waitForSandboxCount(berth, poolEnvironment ? POOL_SIZE : 0);
    },
  };
}
