/** Faults in the worker, API and Temporal processes. None of them may cause a session error. */
import { sleep, waitUntil } from "../../support/wait.ts";
import type { Fault } from "./fault-batch.ts";
import type { DaemonName } from "./test-environment.ts";

/** Longer than the activity heartbeat timeout, which is 3 s. */
const MIN_SUSPENSION_MS = 4000;
/** Sessions of every scenario run within this time, so a longer wait would reach no new failpoint. */
const FAILPOINT_TIMEOUT_MS = 25_000;

function createRestartFault(daemonName: DaemonName, signal: NodeJS.Signals, weight: number): Fault {
  return {
    name: `${signal} of the ${daemonName} process`,
    weight,
    async inject(batch) {
      const daemon = batch.environment.daemons[daemonName];
      await daemon.stop(signal);
      await daemon.start();
      if (daemonName === "api") return true;
      const waitForProgress = batch.trackProgress("one");
      await waitForProgress();
      return true;
    },
  };
}

/** Also measures each session's recovery time. */
const KILL_WORKER: Fault = {
  name: "SIGKILL of the worker process",
  weight: 40,
  async inject(batch) {
    const { worker } = batch.environment.berth;
    await worker.stop("SIGKILL");
    const killedAt = Date.now();
    const waitForProgress = batch.trackProgress("all");
    await worker.start();
    const restartedAt = Date.now();
    for (const eventTime of await waitForProgress()) {
      batch.report.recoveryTimes.push({
        sinceKillMs: eventTime - killedAt,
        sinceRestartMs: Math.max(0, eventTime - restartedAt),
      });
    }
    return true;
  },
};

const SUSPEND_WORKER: Fault = {
  name: "worker suspended past its heartbeat timeout",
  weight: 25,
  async inject({ environment, random }) {
    environment.berth.worker.sendSignal("SIGSTOP");
    await sleep(MIN_SUSPENSION_MS + random.nextInt(1000));
    environment.berth.worker.sendSignal("SIGCONT");
    return true;
  },
};

export const PROCESS_FAULTS: Fault[] = [
  KILL_WORKER,
  createRestartFault("worker", "SIGTERM", 25),
  SUSPEND_WORKER,
  createRestartFault("api", "SIGKILL", 30),
  createRestartFault("api", "SIGTERM", 30),
  createRestartFault("temporal", "SIGKILL", 20),
  createRestartFault("temporal", "SIGTERM", 20),
];

/** Crashes a process at the next failpoint that the current pass has not triggered. If none is left, a new pass starts. */
export const CRASH_AT_FAILPOINT: Fault = {
  name: "crash between a side effect and its record",
  weight: 140,
  async inject(batch) {
    const { failpoints, excludedFailpoints, berth } = batch.environment;
    const daemonsByPid = new Map([berth.api, berth.worker].map((daemon) => [daemon.pid, daemon]));
    const findCrash = () => failpoints.findCrash();
    failpoints.requestCrash(excludedFailpoints);
    await waitUntil("a process crashes at a failpoint", findCrash, FAILPOINT_TIMEOUT_MS).catch(() => {});
    if (failpoints.takeCrashRequest()) {
      if (excludedFailpoints.size === 0)
        throw new Error(`no process reached a failpoint within ${FAILPOINT_TIMEOUT_MS} ms`);
      excludedFailpoints.clear();
      return false;
    }
    const { failpoint, pid } = await waitUntil("the crash is recorded", findCrash);
    batch.logDebugLine(`  failpoint: ${failpoint}`);
    excludedFailpoints.add(failpoint);
    batch.report.triggeredFailpoints.add(failpoint);
    const crashedDaemon = daemonsByPid.get(pid);
    await crashedDaemon?.stop();
    await crashedDaemon?.start();
    return true;
  },
};
