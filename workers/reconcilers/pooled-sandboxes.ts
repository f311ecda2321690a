import type { HostContext } from "../../activities/host-context.ts";
import type { PeriodicTasks } from "../../platform/async/periodic-tasks.ts";
import { findCacheEntryByImage } from "../../store/cache/entries.ts";
import { findHost } from "../../store/hosts/hosts.ts";
import { listLiveSandboxes, type SandboxRow } from "../../store/sandboxes/sandboxes.ts";
import { endSession } from "../../store/sessions/lifetime.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { readSpec } from "../../store/sessions/specs.ts";

/** The stored `purpose` of a pooled sandbox, and of its session, is "spare". */
const isPoolMember = ({ purpose }: Pick<SandboxRow, "purpose">) => purpose === "spare";

/**
 * Returns true if no session would acquire the sandbox: its image tag has moved, or its stage expired or was rebuilt.
 */
async function isSandboxOutdated({ id, store, provider }: HostContext, sandbox: SandboxRow): Promise<boolean> {
  const session = await findSession(store, sandbox.session_id);
  if (session?.phase !== "ready" || !isPoolMember(session)) return false;
  const { image, stage } = await readSpec(store, session);
  if ((await provider.findImage(image))?.digest !== sandbox.image_digest) return true;
  if (!stage || !sandbox.stage_image) return false;
  const entry = await findCacheEntryByImage(store, id, sandbox.stage_image);
  return entry === undefined || entry.built_at + stage.ttlSeconds * 1000 <= Date.now();
}

async function evictPooledSandboxes(host: HostContext): Promise<void> {
  const { store } = host;
  const liveSandboxes = await listLiveSandboxes(store, host.id);
  const pooledSandboxes = liveSandboxes.filter(isPoolMember);
  if (pooledSandboxes.length === 0) return;
  const { state, capacity = 0 } = (await findHost(store.db, host.id)) ?? {};
  // A session that has not resolved its image is not counted, because it may be about to acquire a pooled sandbox.
  const sessionSandboxes = liveSandboxes.filter(({ purpose, image_digest }) => purpose === "session" && image_digest);
  let freeCapacity = state === "active" ? capacity - sessionSandboxes.length : 0;
  // Most sandboxes of one pool are identical, so each variant is checked once.
  const isOutdatedByVariant = new Map<string, boolean>();
  for (const sandbox of pooledSandboxes) {
    const poolKey = (await findSession(store, sandbox.session_id))?.pool_key;
    const variant = [poolKey, sandbox.image_digest, sandbox.stage_image, sandbox.was_ready].join();
    if (!isOutdatedByVariant.has(variant)) isOutdatedByVariant.set(variant, await isSandboxOutdated(host, sandbox));
    if (isOutdatedByVariant.get(variant) || freeCapacity <= 0) await endSession(store, sandbox.session_id, "done");
    else freeCapacity--;
  }
}

/** Ends the host's pooled sandboxes that are outdated or exceed its free capacity. */
export function startPooledSandboxReconciler(host: HostContext, tasks: PeriodicTasks): void {
  if (host.provider.stages) tasks.scheduleTask(2000, "evict pooled sandboxes", () => evictPooledSandboxes(host));
}
