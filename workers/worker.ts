import pRetry from "p-retry";
import type { HostContext } from "../activities/host-context.ts";
import { getErrorMessage } from "../core/errors.ts";
import { PeriodicTasks } from "../platform/async/periodic-tasks.ts";
import { sleepUnlessAborted } from "../platform/async/timers.ts";
import type { Settings } from "../platform/config/settings.ts";
import { generateId } from "../platform/ids.ts";
import type { Logger } from "../platform/telemetry/logger.ts";
import { SessionWorkflowClient } from "../platform/temporal/session-workflow-client.ts";
import type { SandboxProvider } from "../sandbox/provider.ts";
import { callDocker, createDockerClient } from "../sandbox/providers/docker/docker-api.ts";
import { SandboxShellPool } from "../sandbox/runner/shell-pool.ts";
import { deregisterWorker, listHosts } from "../store/hosts/hosts.ts";
import { openStore, type Store } from "../store/store.ts";
import { startHostHeartbeat } from "./host-heartbeat.ts";
import { createProviders } from "./providers.ts";
import { startCacheReconciler } from "./reconcilers/cache.ts";
import { startCommandReconciler } from "./reconcilers/commands.ts";
import { startDrainRequestReconciler } from "./reconcilers/drain-requests.ts";
import { startEngineReconciler } from "./reconcilers/engine.ts";
import { startGatewayReconciler } from "./reconcilers/gateway.ts";
import { startLostHostReconciler } from "./reconcilers/lost-hosts.ts";
import { startPooledSandboxReconciler } from "./reconcilers/pooled-sandboxes.ts";
import { startPoolReconciler } from "./reconcilers/pools.ts";
import { startRetentionReconciler } from "./reconcilers/retention.ts";
import { startSessionReconciler } from "./reconcilers/sessions.ts";
import { createRpcHandlers, type RpcHandlers } from "./rpc/handlers.ts";
import { startRpcServer } from "./rpc/server.ts";
import { installTemporalRuntime } from "./temporal-runtime.ts";
import { connectTemporal, createHostWorker, createSharedWorker } from "./temporal-workers.ts";
import { startWebhookSender } from "./webhooks/sender.ts";

/** Bounds shutdown when Temporal is unresponsive. Exiting is safe once no RPC is in progress. */
const SHUTDOWN_TIMEOUT_MS = 4000;
const DEPENDENCY_RETRY_INTERVAL_MS = 500;
const ATTEMPTS_PER_DEPENDENCY_WARNING = 60;

export interface RunningWorker {
  store: Store;
  /** Rejects if a Temporal worker fails. */
  ended: Promise<unknown>;
  /** The readiness check. Rejects while the database or Temporal is unavailable. */
  probe(): Promise<void>;
  /**
   * Detaches from running steps, to which the next worker reattaches. RPCs in progress may run until `deadline` aborts.
   */
  stop(deadline: AbortSignal): Promise<void>;
}

/** Retries `connect` until it succeeds, because a worker may start before its dependencies. */
function waitForDependency<Result>(
  dependencyName: string,
  log: Logger,
  connect: () => Promise<Result>,
): Promise<Result> {
  const tryConnect = async () => {
    try {
      return await connect();
    } catch (error) {
      // p-retry would not retry an unwrapped `TypeError`.
      throw new Error(`waiting for ${dependencyName}: ${getErrorMessage(error)}`, { cause: error });
    }
  };
  return pRetry(tryConnect, {
    retries: Number.POSITIVE_INFINITY,
    minTimeout: DEPENDENCY_RETRY_INTERVAL_MS,
    factor: 1,
    onFailedAttempt({ error, retriesConsumed }) {
      if (retriesConsumed % ATTEMPTS_PER_DEPENDENCY_WARNING === 0) log.warn(error.message);
    },
  });
}

/** Throws if the Docker engine does not respond. An interactive start calls it to fail fast instead of waiting. */
export async function assertEngineReachable(): Promise<void> {
  await callDocker(() => createDockerClient().ping()).catch((error) => {
    throw new Error(`${getErrorMessage(error)}. Start Docker, or set DOCKER_HOST.`);
  });
}

/** Starts the Temporal workers, the RPC server, the reconcilers and the webhook sender for the hosts in `settings`. */
export async function startWorker(settings: Settings, log: Logger): Promise<RunningWorker> {
  const store = await openStore(settings);
  const workflows = new SessionWorkflowClient(settings, store.installationId);
  installTemporalRuntime(log);
  const providers = createProviders(settings, store.installationId);
  const connection = await waitForDependency("Temporal", log, () => connectTemporal(settings));
  await waitForDependency("Temporal's namespace", log, () => workflows.ping());

  const tasks = new PeriodicTasks(log);
  const heartbeatTasks = new PeriodicTasks(log);
  const handlersByHostId = new Map<string, RpcHandlers>();
  const rpcServer = await startRpcServer(handlersByHostId, settings, log);

  async function startHost(provider: SandboxProvider) {
    const hostInfo = await waitForDependency("the Docker engine", log, () => provider.describeHost());
    const shells = new SandboxShellPool(provider);
    const host: HostContext = { id: hostInfo.id, settings, store, workflows, provider, shells, log };
    const endpoint = { id: generateId("wrk"), url: `${rpcServer.origin}/${host.id}`, token: rpcServer.token };
    const worker = await createHostWorker(host, connection);
    const reconcileCommandsNow = startCommandReconciler(host, tasks);
    handlersByHostId.set(host.id, createRpcHandlers(host, rpcServer.shutdownSignal, reconcileCommandsNow));
    await startHostHeartbeat(host, hostInfo, endpoint, heartbeatTasks);
    startEngineReconciler(host, tasks);
    startGatewayReconciler(host, tasks);
    startDrainRequestReconciler(host, tasks);
    startCacheReconciler(host, tasks);
    startPooledSandboxReconciler(host, tasks);
    return { hostInfo, endpoint, worker };
  }

  const [sharedWorker, ...hosts] = await Promise.all([
    createSharedWorker(store, settings, connection),
    ...providers.map(startHost),
  ]);
  startSessionReconciler(store, workflows, tasks);
  startRetentionReconciler(store, tasks);
  startLostHostReconciler(store, settings.BERTH_HOST_LOST_SECONDS * 1000, tasks);
  startPoolReconciler(store, workflows, tasks);
  startWebhookSender(store, settings, log, tasks);

  const workers = [sharedWorker, ...hosts.map(({ worker }) => worker)];
  const ended = Promise.all(workers.map((worker) => worker.run()));
  // Tests and harnesses wait for this message.
  log.info({ hosts: hosts.map(({ hostInfo }) => hostInfo) }, "the worker is running");
  return {
    store,
    ended,
    async probe() {
      await Promise.all([listHosts(store.db), workflows.ping()]);
    },
    async stop(deadline) {
      for (const worker of workers) if (worker.getState() === "RUNNING") worker.shutdown();
      // The API sends no new RPCs to a deregistered worker. A later heartbeat would register it again.
      await heartbeatTasks.stop();
      await Promise.allSettled(hosts.map(({ endpoint }) => deregisterWorker(store, endpoint.id)));
      await rpcServer.close(deadline);
      await sleepUnlessAborted(SHUTDOWN_TIMEOUT_MS, undefined, Promise.all([tasks.stop(), ended]));
    },
  };
}
