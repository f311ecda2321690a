/** Faults in a sandbox or its Docker engine. Each declares the session failure codes that it may cause. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { SessionFailureCode } from "../../../core/errors.ts";
import { RUN_JOURNAL_DIR } from "../../../core/exec/paths.ts";
import { runProcess } from "../../support/processes.ts";
import { sleep, waitUntil } from "../../support/wait.ts";
import type { Fault } from "./fault-batch.ts";
import type { TestEnvironment } from "./test-environment.ts";

const DISK_FULL_TIMEOUT_MS = 5000;

/** Creates a fault that applies `operation` to one session's container. If `operation` throws, it had no effect. */
function createContainerFault(
  name: string,
  weight: number,
  allowedFailureCodes: SessionFailureCode[],
  operation: (environment: TestEnvironment, containerId: string) => Promise<unknown>,
): Fault {
  return {
    name,
    weight,
    async inject(batch) {
      const { driver, containerId } = await batch.pickTarget(({ containerId }) => containerId !== null);
      driver.allowFailureCodes(allowedFailureCodes);
      try {
        await operation(batch.environment, containerId ?? "");
        return true;
      } catch (error) {
        batch.logDebugLine(`  no effect: ${error}`);
        return false;
      }
    },
  };
}

function createEngineRestartFault(name: string, allowedFailureCodes: SessionFailureCode[]): Fault {
  return {
    name,
    weight: 20,
    async inject(batch) {
      await batch.withAllowedFailureCodes(allowedFailureCodes, async () => {
        await batch.environment.engine.stop();
        await batch.environment.engine.start();
      });
      return true;
    },
  };
}

const DELETE_SESSION: Fault = {
  name: "session deleted during setup",
  weight: 110,
  async inject(batch) {
    const { driver } = await batch.pickTarget(({ phase }) => phase !== "ready");
    await driver.deleteSession();
    return true;
  },
};

const CLOSE_CONNECTIONS: Fault = {
  name: "Docker connections closed",
  weight: 140,
  async inject(batch) {
    await batch.environment.proxy.closeConnections(batch.random.pickItem([0, 0, 100, 500]));
    // Until the worker has reconnected, the next fault would have no connection to close.
    const waitForProgress = batch.trackProgress("one");
    await waitForProgress();
    return true;
  },
};

const FILL_DISK: Fault = {
  name: "engine disk full",
  weight: 30,
  async inject(batch) {
    const { docker, berth } = batch.environment;
    const fillerPath = join((await docker.info()).DockerRootDir, "filler");
    const startedAt = Date.now();
    const hasSessionFailed = () =>
      berth.query("select 1 from sessions where halted_at > ? and error like '%disk_full%'", startedAt).length > 0;
    let hadEffect = false;
    // The engine cannot save the state of a container that starts while its disk is full. It stops that container at
    // its next restart, even with live-restore.
    await batch.withAllowedFailureCodes(["disk_full", "sandbox_stopped"], async () => {
      // fallocate allocates all free space, and then fails.
      await runProcess("fallocate", ["--length", "1G", fillerPath]);
      const waiting = waitUntil("a session fails with disk_full", hasSessionFailed, DISK_FULL_TIMEOUT_MS);
      hadEffect = await waiting.catch(() => false);
      await sleep(batch.random.nextInt(500));
      rmSync(fillerPath);
    });
    return hadEffect;
  },
};

/** These require an engine without live-restore. */
export const SANDBOX_FAULTS: Fault[] = [
  createContainerFault("container killed", 110, ["sandbox_stopped"], ({ docker }, id) =>
    docker.getContainer(id).kill(),
  ),
  createContainerFault("container restarted", 110, ["sandbox_stopped", "sandbox_restarted"], ({ docker }, id) =>
    docker.getContainer(id).restart(),
  ),
  // `command_failed` is correct for a command whose script file is deleted just as it starts.
  createContainerFault("run journal deleted", 130, ["outcome_unknown", "command_failed"], ({ engine }, id) =>
    engine.runDocker("exec", id, "sh", "-c", `set -- ${RUN_JOURNAL_DIR}/*; [ -e "$1" ] && rm -rf "$@"`),
  ),
  createEngineRestartFault("engine restart without live-restore", ["sandbox_stopped"]),
];

/** These require an engine with live-restore and a disk smaller than 1 GiB. */
export const ENGINE_FAULTS: Fault[] = [
  CLOSE_CONNECTIONS,
  DELETE_SESSION,
  FILL_DISK,
  createEngineRestartFault("engine restart with live-restore", []),
];
