import type { Daemon } from "../../support/daemon.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";

type ProcessName = "oldApi" | "oldWorker" | "newApi" | "newWorker";

export type Cluster = Awaited<ReturnType<typeof createCluster>>;

/**
 * Creates one installation with an API and a worker of the release at `releaseCliPath` ("old"), and an API and a worker
 * of this checkout ("new"). It starts none of them.
 */
export async function createCluster(releaseCliPath: string) {
  const berth = await Installation.create({ BERTH_DEFAULT_IMAGE: LAB.busyboxImage });
  const oldApi = await berth.addReplica(releaseCliPath);
  const daemons: Record<ProcessName, Daemon> = {
    oldApi,
    oldWorker: berth.addWorker({}, releaseCliPath),
    newApi: berth.api,
    newWorker: berth.addWorker(),
  };
  return {
    /** The installation, with requests sent to the new API. */
    berth,
    /** The installation, with requests sent to the old API. */
    oldBerth: berth.withReplica(oldApi),
    /** Changes which processes run, as a rolling upgrade does: it starts those in `names`, and then stops the others. */
    async runOnly(...names: ProcessName[]): Promise<void> {
      const expected = names.map((name) => daemons[name]);
      await Promise.all(expected.filter(({ isRunning }) => !isRunning).map((daemon) => daemon.start()));
      const others = Object.values(daemons).filter((daemon) => !expected.includes(daemon));
      await Promise.all(others.map((daemon) => daemon.stop("SIGTERM")));
    },
  };
}
