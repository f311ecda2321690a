/** Builds of an environment's cached stage. A build is stored as a session row whose `purpose` is `build`. */

import { canAccess, getOwnership } from "../../core/auth/access-control.ts";
import { ApiError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import { planBuild } from "../../core/plan/derived-plans.ts";
import type { Build } from "../../core/schemas/responses/builds.ts";
import { sessionErrorFormat } from "../../core/stored/session.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../core/timestamps.ts";
import { ensureBuild, getBuildState } from "../../store/cache/builds.ts";
import { listCapableHosts } from "../../store/hosts/hosts.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { selectSteps, toStepResponse } from "../../store/sessions/steps.ts";
import type { SessionRow } from "../../store/sessions/transaction.ts";
import { requireFound } from "../http/assertions.ts";
import type { RouteContext } from "../http/route.ts";
import { notifySessionWorkflow } from "./sessions.ts";
import { resolveSessionRequest } from "./spec-resolution.ts";

/**
 * Returns the build that the path names, or throws 404. The whole tenant can read an environment's builds. Builds are
 * read-only: no route runs a command in one or resolves its failure.
 */
export async function requireBuild({ store, caller, id }: RouteContext): Promise<SessionRow> {
  const build = await findSession(store, id);
  const isVisible =
    build?.purpose === "build" &&
    (canAccess(caller, build) || (build.environment_id !== null && build.tenant === caller.tenant));
  return requireFound(isVisible ? build : undefined, "build", id);
}

/** Loads the build's steps and returns its response. */
export async function getBuildResponse({ store, workflows }: RouteContext, build: SessionRow): Promise<Build> {
  const { id, environment_id, error } = build;
  return {
    id,
    type: "build",
    state: getBuildState(build),
    environment_id,
    host: build.host_id ?? "",
    steps: (await selectSteps(store.db, id).execute()).map(toStepResponse),
    error: error && sessionErrorFormat.parse(error),
    workflow_url: workflows.getWorkflowUrl(id),
    created_at: formatTimestamp(build.created_at),
    // The `halted_at` column stores the time of a failure.
    ended_at: formatOptionalTimestamp(build.ended_at ?? build.halted_at),
  };
}

/**
 * Ensures that a build of the environment's cached stage exists on every active host that can run it. Returns an empty
 * list if the environment has no cached stage. With `isFresh`, the builds reuse no cache entry.
 */
export async function startBuilds(context: RouteContext, environmentId: string, isFresh: boolean): Promise<Build[]> {
  const { store, caller } = context;
  const resolved = await resolveSessionRequest(context, { environment_id: environmentId });
  const { stage, need: requiredCapability, image } = resolved.spec;
  if (!stage?.ttlSeconds) return [];
  const capableHosts = await listCapableHosts(store.db, requiredCapability);
  const activeHosts = capableHosts.filter(({ online, state }) => online && state === "active");
  if (activeHosts.length === 0) throw new ApiError("unavailable", "No host is online and active to build on.");
  const plan = planBuild(resolved, Date.now() - (isFresh ? 0 : stage.ttlSeconds * 1000));
  const requester = { ...getOwnership(caller), environment_id: environmentId };
  const builds: Build[] = [];
  for (const host of activeHosts) {
    const build = await ensureBuild(store, { requester, hostId: host.id, image, isFresh, plan });
    if (!build) throw new ApiError("session_limit", `An owner may run ${MAX.builds} builds at once on a host.`);
    notifySessionWorkflow(context, build);
    builds.push(await getBuildResponse(context, build));
  }
  return builds;
}
