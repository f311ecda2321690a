/** Assigns queued sessions to hosts. */

import type { HostCapability } from "../../core/config/capabilities.ts";
import type { EpochInput } from "../../core/protocols/workflow.ts";
import { buildRunningEvent } from "../../core/session/events.ts";
import { chooseHost, getTotalFreeCapacity } from "../../core/session/placement.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import { generateId } from "../../platform/ids.ts";
import { selectReadyPooledSandboxes } from "../cache/pools.ts";
import { acquireLock } from "../database/locks.ts";
import type { SandboxRow } from "../sandboxes/sandboxes.ts";
import type { Database } from "../schema/tables.ts";
import { type SessionRow, withSessionTransaction } from "../sessions/transaction.ts";
import type { Store } from "../store.ts";
import { listCapableHosts } from "./hosts.ts";

/** Each required capability has its own queue, so that sessions which few hosts can run do not block the others. */
const selectQueuedSessions = (db: Database, capability: HostCapability) =>
  db
    .selectFrom("sessions")
    .where("phase", "=", "queued")
    .where("queued_reason", "is not", null)
    .where("need", "=", capability);

/**
 * Chooses a host for a caller's session, or returns why it has to wait. Internal sandboxes do not count against
 * capacity: a build runs in place of the session that waits for it, and a pooled sandbox is evicted when necessary.
 */
async function chooseSessionHost(db: Database, { id, need: capability, pool_key }: SessionRow) {
  await acquireLock(db, "placement");
  const { queuePosition } = await selectQueuedSessions(db, capability)
    .select(({ fn }) => fn.countAll<number>().as("queuePosition"))
    .where("id", "<", id)
    .executeTakeFirstOrThrow();
  const hosts = await listCapableHosts(db, capability);
  const pooledSandboxes = pool_key && hosts.length > 1 ? await selectReadyPooledSandboxes(db, pool_key).execute() : [];
  const preferredHostIds = pooledSandboxes.map(({ host_id }) => host_id);
  return chooseHost(hosts, queuePosition, preferredHostIds);
}

/**
 * Assigns a queued session to a host and inserts its sandbox row, before any container exists. It is idempotent.
 * Returns undefined if the session has to stay queued.
 */
export function placeSession(store: Store, epoch: EpochInput): Promise<SandboxRow | undefined> {
  return withSessionTransaction(store, epoch.sessionId, async (transaction) => {
    transaction.assertEpochAndPhase(epoch, "queued", "initializing");
    const { db, session } = transaction;
    if (session.sandbox_id) return transaction.findSandbox();

    const placement = session.host_id ? { hostId: session.host_id } : await chooseSessionHost(db, session);
    if ("reason" in placement) {
      await transaction.updateSession({ queued_reason: placement.reason });
      return undefined;
    }
    const sandbox = await db
      .insertInto("sandboxes")
      .values({
        id: generateId("sbx"),
        session_id: session.id,
        host_id: placement.hostId,
        ended: 0,
        has_commands: 0,
        was_ready: 0,
        warm: 0,
        purpose: session.purpose,
        network: networkingFormat.stringify({ type: "none" }),
        network_generation: 0,
        created_at: Date.now(),
      })
      .returningAll()
      .executeTakeFirstOrThrow();
    await transaction.updateSession({
      phase: "initializing",
      sandbox_id: sandbox.id,
      host_id: sandbox.host_id,
      queued_reason: null,
    });
    await transaction.emitEvents(buildRunningEvent("initializing"));
    return sandbox;
  });
}

/** Returns the oldest sessions of each queue, as many as its hosts have free capacity for. */
export async function listPlaceableSessions({ db }: Store): Promise<Pick<SessionRow, "id" | "phase">[]> {
  const queues = await db.selectFrom("sessions").select("need").distinct().where("phase", "=", "queued").execute();
  const sessionsByQueue = queues.map(async ({ need: capability }) => {
    const freeCapacity = getTotalFreeCapacity(await listCapableHosts(db, capability));
    return selectQueuedSessions(db, capability).select(["id", "phase"]).orderBy("id").limit(freeCapacity).execute();
  });
  return (await Promise.all(sessionsByQueue)).flat();
}
