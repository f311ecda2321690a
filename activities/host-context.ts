import type { Settings } from "../platform/config/settings.ts";
import type { Logger } from "../platform/telemetry/logger.ts";
import type { SessionWorkflowClient } from "../platform/temporal/session-workflow-client.ts";
import type { SandboxProvider } from "../sandbox/provider.ts";
import type { SandboxShellPool, SandboxTarget } from "../sandbox/runner/shell-pool.ts";
import type { SandboxRow } from "../store/sandboxes/sandboxes.ts";
import type { Store } from "../store/store.ts";

/** The dependencies of the activities, reconcilers and RPC handlers of one host. */
export interface HostContext {
  id: string;
  settings: Settings;
  store: Store;
  workflows: SessionWorkflowClient;
  provider: SandboxProvider;
  shells: SandboxShellPool;
  log: Logger;
}

/** Returns the identity of the sandbox's container, or `undefined` if it has not started yet. */
export function findSandboxTarget({ id, container_id, started_at, pid }: SandboxRow): SandboxTarget | undefined {
  if (container_id === null || started_at === null || pid === null) return undefined;
  return { sandboxId: id, containerId: container_id, startedAt: started_at, pid };
}
