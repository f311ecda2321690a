import { PHASE_BY_FAILURE_CODE, SessionFailureError } from "../../core/errors.ts";
import { BUILD_SUPPORT_OPERATIONS, getSaveStepId, planBuild } from "../../core/plan/derived-plans.ts";
import type { Stage } from "../../core/plan/spec.ts";
import { FINISHED_STEP_STATES } from "../../core/session/phases.ts";
import { sessionErrorFormat } from "../../core/stored/session.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import { ensureBuild, getBuildState } from "../../store/cache/builds.ts";
import { useCacheEntry } from "../../store/cache/entries.ts";
import { parseSessionFailure } from "../../store/sessions/failures.ts";
import { listDenialsSince, recordDenials } from "../../store/sessions/network-denials.ts";
import { findSession } from "../../store/sessions/queries.ts";
import { readPlan } from "../../store/sessions/specs.ts";
import { appendStepLog, readStepLog } from "../../store/sessions/step-logs.ts";
import { listStageSteps, retryStep, type StepRow } from "../../store/sessions/steps.ts";
import { deliverOutboxEntry } from "../../store/sessions/workflow-outbox.ts";
import type { ActiveStep } from "../execution/active-step.ts";
import { findCachedPrefix, getMinBuildTime } from "./cached-prefix.ts";

/** Limits consecutive builds that end without a cache entry, because their sandbox was lost or their image differed. */
const MAX_BUILD_ATTEMPTS = 3;
/** The poll interval while the session's owner has the maximum number of builds on the host. */
const BUILD_LIMIT_POLL_INTERVAL_MS = 500;
/** The maximum time between cache lookups while the build's row does not change. */
const BUILD_POLL_INTERVAL_MS = 5000;

/** Links the session to a build of its stage, starting one if none is running, and returns the build's ID. */
async function startOrJoinBuild(step: ActiveStep, stage: Stage): Promise<string> {
  const { host, session, spec } = step;
  const { store } = host;
  const planEntries = await readPlan(
    store,
    session,
    ({ stage_key, operation }) => Boolean(stage_key) || BUILD_SUPPORT_OPERATIONS.includes(operation),
  );
  const plan = planBuild(
    { spec: { ...spec, image: step.image.digest }, plan: planEntries },
    getMinBuildTime(step, stage),
  );
  const buildRequest = {
    requester: { ...session, environment_id: null },
    hostId: host.id,
    image: spec.image,
    isFresh: false,
    plan,
  };
  let build = await ensureBuild(store, buildRequest);
  for (; !build; build = await ensureBuild(store, buildRequest)) {
    await sleepUnlessAborted(BUILD_LIMIT_POLL_INTERVAL_MS, step.signal);
    step.signal.throwIfAborted();
  }
  // If this delivery fails, the session reconciler starts the build's workflow.
  deliverOutboxEntry(store, host.workflows, build).catch(() => {});
  await step.applyChange((transaction) => transaction.updateSession({ build_id: build.id }));
  return build.id;
}

async function copyBuildStepLog(step: ActiveStep, { session_id, id }: StepRow): Promise<void> {
  const { store } = step.host;
  for (;;) {
    const offset = step.row.log_offset;
    const { bytes, end } = await readStepLog(store, session_id, id, offset);
    if (end === offset) return;
    step.row = { ...step.row, log_offset: await appendStepLog(store, step.attempt, offset, end, bytes) };
  }
}

async function copyBuildStepDenials({ host, session }: ActiveStep, { session_id, started_at }: StepRow): Promise<void> {
  const denials = started_at === null ? [] : await listDenialsSince(host.store.db, session_id, started_at);
  if (denials.length > 0)
    await recordDenials(
      host.store,
      session.id,
      denials.map((denial) => ({ ...denial, at: Date.now() })),
    );
}

/**
 * Waits until a build has cached the result of a stage step. Copies the log, the network denials and any failure of
 * the corresponding build step to `step`.
 */
export async function waitForBuildStep(step: ActiveStep): Promise<undefined> {
  const { host, session, spec, row, signal } = step;
  const { store } = host;
  const stage = spec.stage as Stage;
  const keys = (await listStageSteps(store.db, session.id)).map(({ stage_key }) => stage_key);
  for (let buildId = session.build_id, buildCount = 0; ; signal.throwIfAborted()) {
    // The build is read before the cache, so the lookup sees every entry that the build had recorded by then.
    const build = buildId ? await findSession(store, buildId) : undefined;
    const { prefix } = await findCachedPrefix(step, stage, step.image.digest, keys);
    const buildStep =
      build && (await listStageSteps(store.db, build.id)).find(({ stage_key }) => stage_key === row.stage_key);
    if (buildStep) await copyBuildStepLog(step, buildStep);
    const isCached = prefix?.keys.includes(row.stage_key ?? "");
    const error = build?.error ? sessionErrorFormat.parse(build.error) : undefined;
    // A build can finish this step with an entry that is too old for this session, and then fail at a later step.
    const hasBuildPassedStep =
      buildStep && FINISHED_STEP_STATES.includes(buildStep.state) && error?.step_id !== getSaveStepId(buildStep.id);
    const hasFailed = error && PHASE_BY_FAILURE_CODE[error.code] === "failed" && !hasBuildPassedStep;
    if (buildStep && (isCached || hasFailed)) await copyBuildStepDenials(step, buildStep);
    if (prefix && isCached) {
      step.onSuccess = (transaction) => useCacheEntry(transaction, prefix.entry, prefix.keys, stage.ttlSeconds);
      return undefined;
    }
    if (hasFailed) throw parseSessionFailure(error);
    if (build && getBuildState(build) === "building") {
      await store.changes.waitForChange(build.id, build.revision, BUILD_POLL_INTERVAL_MS, signal);
      continue;
    }
    if (buildCount++ >= MAX_BUILD_ATTEMPTS) {
      throw new SessionFailureError(
        "container_failed",
        `${MAX_BUILD_ATTEMPTS} builds ended without a cache entry${error ? `; last error: ${error.message}` : ""}`,
      );
    }
    // The next build's log starts at offset 0, so it needs a new attempt.
    if (step.row.log_offset > 0) step.row = await retryStep(store, step.attempt, null);
    buildId = await startOrJoinBuild(step, stage);
  }
}
