/** The Temporal workers of a process: one for the shared task queue, and one for each host's task queue. */
import { NativeConnection, Worker } from "@temporalio/worker";
import type { HostContext } from "../activities/host-context.ts";
import { createSandboxActivities } from "../activities/sandbox-activities.ts";
import { createSessionActivities } from "../activities/session-activities.ts";
import { getHostTaskQueue, getSharedTaskQueue } from "../core/protocols/workflow.ts";
import { getAssetPath } from "../platform/assets.ts";
import type { Settings } from "../platform/config/settings.ts";
import { buildTemporalConnectionOptions } from "../platform/temporal/connection-options.ts";
import type { Store } from "../store/store.ts";
import { createTracingInterceptor } from "./activity-interceptor.ts";

export function connectTemporal(settings: Settings): Promise<NativeConnection> {
  return NativeConnection.connect(buildTemporalConnectionOptions(settings));
}

/** Each long poll that a suspended worker leaves open receives one task, which then times out, so pollers are few. */
const POLLER_OPTIONS = { maxConcurrentActivityTaskPolls: 2, maxConcurrentWorkflowTaskPolls: 2 };

/** Creates the worker that runs session workflows and their local activities. */
export function createSharedWorker(store: Store, settings: Settings, connection: NativeConnection): Promise<Worker> {
  return Worker.create({
    connection,
    namespace: settings.TEMPORAL_NAMESPACE,
    ...POLLER_OPTIONS,
    taskQueue: getSharedTaskQueue(store.installationId),
    workflowBundle: { codePath: getAssetPath("workflows.js") },
    activities: createSessionActivities(store),
    interceptors: { activity: [createTracingInterceptor(store)] },
    enableNonLocalActivities: false,
    maxCachedWorkflows: 500,
    // How long a workflow task waits for the worker that cached its workflow, before any worker may take it.
    stickyQueueScheduleToStartTimeout: "1 s",
  });
}

/** Creates the worker that runs the sandbox activities of `host`. */
export function createHostWorker(host: HostContext, connection: NativeConnection): Promise<Worker> {
  return Worker.create({
    connection,
    namespace: host.settings.TEMPORAL_NAMESPACE,
    ...POLLER_OPTIONS,
    taskQueue: getHostTaskQueue(host.store.installationId, host.id),
    activities: createSandboxActivities(host),
    interceptors: { activity: [createTracingInterceptor(host.store)] },
    // An activity holds a slot even while it only waits for its command.
    maxConcurrentActivityTaskExecutions: 2000,
    // Temporal delivers a cancellation in the response to a heartbeat.
    maxHeartbeatThrottleInterval: "500 ms",
  });
}
