import { LIVE_PHASES } from "../../core/session/phases.ts";
import { listHosts } from "../hosts/hosts.ts";
import type { Store } from "../store.ts";

/** Returns the data for the installation's gauges: counts of live sessions and pending deliveries, and all hosts. */
export async function getInstallationCounts({ db }: Store) {
  const sessions = await db
    .selectFrom("sessions")
    .select(({ fn }) => ["purpose", "phase", fn.countAll<number>().as("count")])
    .where("phase", "in", LIVE_PHASES)
    .groupBy(["purpose", "phase"])
    .execute();
  const { deliveries } = await db
    .selectFrom("deliveries")
    .select(({ fn }) => fn.countAll<number>().as("deliveries"))
    .where("due_at", ">=", 0)
    .executeTakeFirstOrThrow();
  return { sessions, deliveries, hosts: await listHosts(db) };
}

export type InstallationCounts = Awaited<ReturnType<typeof getInstallationCounts>>;
