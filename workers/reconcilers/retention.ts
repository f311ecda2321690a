import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import { applyRetention } from "../../store/maintenance/retention.ts";
import { purgeFiles } from "../../store/resources/files.ts";
import type { Store } from "../../store/store.ts";

/** Purges the content of deleted files, and the records whose retention period has expired. */
export function startRetentionReconciler(store: Store, tasks: PeriodicTasks): void {
  tasks.scheduleTask(5000, "purge deleted files", () => purgeFiles(store));
  tasks.scheduleTask(60_000, "delete expired records", (signal) => applyRetention(store, signal));
}
