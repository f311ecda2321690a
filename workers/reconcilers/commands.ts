import { attachToService } from "../../activities/execution/background-service.ts";
import type { HostContext } from "../../activities/host-context.ts";
import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import { runInRequestContext } from "../../platform/telemetry/request-context.ts";
import { listRunningProcesses } from "../../store/sandboxes/processes.ts";
import { listWatchedServices } from "../../store/sandboxes/sandboxes.ts";
import { watchProcess } from "../rpc/processes.ts";
import { withWorkspace } from "../rpc/workspace.ts";

interface BackgroundCommand {
  sessionId: string;
  /** Waits for the command to exit, and records the result. */
  watchUntilExit(signal: AbortSignal): Promise<void>;
}

/** Lists the host's running services and processes, each under a unique key. */
async function listBackgroundCommands(host: HostContext): Promise<Map<string, BackgroundCommand>> {
  const commands = new Map<string, BackgroundCommand>();
  for (const service of await listWatchedServices(host.store, host.id)) {
    commands.set(Object.values(service).join(), {
      sessionId: service.sessionId,
      watchUntilExit: async (signal) => (await attachToService(host, service)).failSessionOnExit(service, signal),
    });
  }
  for (const row of await listRunningProcesses(host.store, host.id)) {
    commands.set(row.id, {
      sessionId: row.session_id,
      async watchUntilExit(signal) {
        // The watch runs outside `withWorkspace`, which would keep the session active until the process exits.
        const workspace = await withWorkspace(host, row.session_id, async (workspace) => workspace);
        await watchProcess(workspace, row, signal);
      },
    });
  }
  return commands;
}

/**
 * Watches the commands that outlive the activity or RPC that started them: background services and callers' processes.
 * Returns a function that triggers an immediate pass.
 */
export function startCommandReconciler(host: HostContext, tasks: PeriodicTasks): () => void {
  const watchers = new Map<string, AbortController>();

  async function reconcileWatchers(): Promise<void> {
    const commands = await listBackgroundCommands(host);
    for (const [key, controller] of watchers) if (!commands.has(key)) controller.abort();
    for (const [key, { sessionId, watchUntilExit }] of commands) {
      if (watchers.has(key) || tasks.signal.aborted) continue;
      const controller = new AbortController();
      watchers.set(key, controller);
      const signal = AbortSignal.any([tasks.signal, controller.signal]);
      // The next pass replaces a watcher whose channel was closed. The engine reconciler reports a lost sandbox.
      void runInRequestContext({ sessionId }, () => watchUntilExit(signal))
        .catch((err) => host.log.debug({ sessionId, key, err }, "stopped watching a command"))
        .finally(() => watchers.delete(key));
    }
  }

  tasks.scheduleTask(1000, "watch services and processes", reconcileWatchers);
  return () => void reconcileWatchers().catch(() => {});
}
