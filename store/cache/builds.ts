/** Builds of cached stages. A build is an internal session, so it survives crashes and the end of its requester. */
import { ApiError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import type { Plan } from "../../core/plan/derived-plans.ts";
import type { Build } from "../../core/schemas/responses/builds.ts";
import { createInternalSession } from "../sessions/create.ts";
import type { SessionRow } from "../sessions/transaction.ts";
import type { Store } from "../store.ts";

export interface BuildRequest {
  /** A build with an `environment_id` runs only that environment's steps, so everyone in its tenant may read it. */
  requester: Pick<SessionRow, "tenant" | "created_by" | "environment_id">;
  hostId: string;
  /** The image reference as it was requested, not its digest. */
  image: string;
  /** Whether existing cache entries are ignored. */
  isFresh: boolean;
  plan: Plan;
}

/**
 * Returns the running build of this stage on this host, and creates one if there is none. Returns undefined if the
 * requester already has `MAX.builds` builds on the host.
 */
export async function ensureBuild(
  store: Store,
  { requester, hostId, image, isFresh, plan }: BuildRequest,
): Promise<SessionRow | undefined> {
  const deduplicationKey = [hostId, plan.plan.at(-1)?.stageKey, image, isFresh].join(" ");
  // A build outlives the session that requested it and uses no host capacity, so only this quota limits their number.
  const quotaKey = ["build", hostId, requester.tenant, requester.created_by].join(" ");
  const columns = { purpose: "build", key_id: quotaKey, claim: deduplicationKey, host_id: hostId } as const;
  let build: SessionRow | undefined;
  try {
    // Repeats if another process creates the build between the select and the insert.
    while (!build) {
      build =
        (await store.db.selectFrom("sessions").selectAll().where("claim", "=", deduplicationKey).executeTakeFirst()) ??
        (await createInternalSession(store, requester, columns, plan, MAX.builds));
    }
  } catch (error) {
    if (error instanceof ApiError && error.code === "session_limit") return undefined;
    throw error;
  }
  const { environment_id } = requester;
  if (build.environment_id || !environment_id) return build;
  await store.db.updateTable("sessions").set({ environment_id }).where("id", "=", build.id).execute();
  return { ...build, environment_id };
}

/** Derives a build's state from its session row. */
export function getBuildState({ phase, error, termination_reason }: SessionRow): Build["state"] {
  if (error) return "failed";
  if (phase !== "terminated") return "building";
  return termination_reason === "done" ? "succeeded" : "cancelled";
}
