/** Hosts, each of which is one engine, and the workers that serve them. */

import type { HostCapability } from "../../core/config/capabilities.ts";
import { HEARTBEAT_TIMEOUT_SECONDS } from "../../core/limits.ts";
import type { HostState } from "../../core/schemas/responses/hosts.ts";
import { hostCapabilitiesFormat, workerTokenFormat } from "../../core/stored/hosts.ts";
import { acquireLock } from "../database/locks.ts";
import { EncryptedField } from "../schema/encrypted-field.ts";
import type { Database, Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

export const HEARTBEAT_INTERVAL_MS = 2000;
const HEARTBEAT_TIMEOUT_MS = HEARTBEAT_TIMEOUT_SECONDS * 1000;

/** How long the row of a worker that stopped without deregistering is retained after its last heartbeat. */
const STALE_WORKER_RETENTION_MS = 3600 * 1000;

/** A host, with the number of callers' sandboxes on it and whether it has sent a recent heartbeat. */
export type HostRecord = Row<"hosts"> & { sandboxes: number; online: boolean };

/** The address and the bearer token of a worker's RPC server. */
export interface WorkerEndpoint {
  id: string;
  url: string;
  token: string;
}

const tokenField = new EncryptedField("token", workerTokenFormat);

export async function listHosts(db: Database): Promise<HostRecord[]> {
  const hosts = await db
    .selectFrom("hosts")
    .selectAll()
    .select((eb) =>
      eb
        .selectFrom("sandboxes")
        .select(({ fn }) => fn.countAll<number>().as("count"))
        .where("ended", "=", 0)
        .where("purpose", "=", "session")
        .whereRef("host_id", "=", "hosts.id")
        .as("sandboxes"),
    )
    .orderBy("id")
    .execute();
  return hosts.map((host) => ({
    ...host,
    sandboxes: host.sandboxes ?? 0,
    online: host.last_seen_at > Date.now() - HEARTBEAT_TIMEOUT_MS,
  }));
}

/** Returns the hosts that have `capability`, whether or not they are online. */
export async function listCapableHosts(db: Database, capability: HostCapability): Promise<HostRecord[]> {
  return (await listHosts(db)).filter((host) => hostCapabilitiesFormat.parse(host.offers).includes(capability));
}

export async function findHost(db: Database, id: string): Promise<HostRecord | undefined> {
  return (await listHosts(db)).find((host) => host.id === id);
}

/** Sets a host's state. It takes the placement lock, so it waits for any placement that has read the old state. */
export function setHostState(store: Store, id: string, state: HostState): Promise<void> {
  return store.db.transaction().execute(async (db) => {
    await acquireLock(db, "placement");
    await db.updateTable("hosts").set({ state }).where("id", "=", id).execute();
  });
}

/**
 * Registers a worker and its host, or updates their `last_seen_at`. A worker calls this only while its engine responds.
 */
export function recordWorkerHeartbeat(
  store: Store,
  host: Pick<Row<"hosts">, "id" | "name" | "capacity" | "offers">,
  { id, url, token }: WorkerEndpoint,
): Promise<void> {
  const heartbeat = { last_seen_at: Date.now() };
  return store.db.transaction().execute(async (db) => {
    await db
      .insertInto("hosts")
      .values({ ...host, ...heartbeat })
      .onConflict((conflict) => conflict.column("id").doUpdateSet({ ...host, ...heartbeat }))
      .execute();
    const encryptedToken = tokenField.encrypt(store.keyring, { tenant: "", id }, token);
    await db
      .insertInto("workers")
      .values({ id, host_id: host.id, url, token: encryptedToken, ...heartbeat })
      .onConflict((conflict) => conflict.column("id").doUpdateSet(heartbeat))
      .execute();
    await db
      .deleteFrom("workers")
      .where("last_seen_at", "<", Date.now() - STALE_WORKER_RETENTION_MS)
      .execute();
  });
}

export async function deregisterWorker(store: Store, workerId: string): Promise<void> {
  await store.db.deleteFrom("workers").where("id", "=", workerId).execute();
}

/** Returns a host's online workers, with the most recent heartbeat first. */
export async function listWorkers(store: Store, hostId: string): Promise<WorkerEndpoint[]> {
  const workers = await store.db
    .selectFrom("workers")
    .selectAll()
    .where("host_id", "=", hostId)
    .where("last_seen_at", ">", Date.now() - HEARTBEAT_TIMEOUT_MS)
    .orderBy("last_seen_at", "desc")
    .execute();
  return workers.map(({ id, url, token }) => ({
    id,
    url,
    token: tokenField.decrypt(store.keyring, { tenant: "", id }, token),
  }));
}
