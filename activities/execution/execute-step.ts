/** Executes one attempt of a step whose start is already recorded in the store. */

import { isContainerCapability } from "../../core/config/capabilities.ts";
import { ROOT_USER } from "../../core/exec/context.ts";
import type { OperationName } from "../../core/plan/spec.ts";
import { networkingFormat } from "../../core/stored/network.ts";
import { cacheReportFormat } from "../../core/stored/session.ts";
import type { Run } from "../../sandbox/runner/run.ts";
import { getEffectiveNetworkPolicy } from "../../store/sessions/network-policy.ts";
import { readStepInput } from "../../store/sessions/specs.ts";
import { finishStep, listStageSteps } from "../../store/sessions/steps.ts";
import { type SessionTransaction, withSessionTransaction } from "../../store/sessions/transaction.ts";
import { waitForBuildStep } from "../cache/wait-for-build.ts";
import { enforceSandboxNetworkPolicy } from "../lifecycle/network-policy.ts";
import { prepareWorkspace } from "../lifecycle/workspace-directories.ts";
import { applyNetworkPolicy } from "../steps/apply-network-policy.ts";
import { cloneRepository, updateRepository } from "../steps/clone-repository.ts";
import { createContainer, ensureContainer } from "../steps/create-container.ts";
import { installPackages } from "../steps/install-packages.ts";
import { mountArtifact } from "../steps/mount-artifact.ts";
import { mountDirectory } from "../steps/mount-directory.ts";
import { mountFile } from "../steps/mount-file.ts";
import { mountFiles } from "../steps/mount-files.ts";
import { resolveImage } from "../steps/resolve-image.ts";
import { runCommand } from "../steps/run-command.ts";
import { runDockerfileLine } from "../steps/run-dockerfile-line.ts";
import { saveStage } from "../steps/save-stage.ts";
import { startService } from "../steps/start-service.ts";
import { trustCertificates } from "../steps/trust-certificates.ts";
import type { ActiveStep, StepHandler } from "./active-step.ts";

/** The keys are stored with each step, and are the activity types in stored histories. */
const STEP_HANDLERS: { [Name in OperationName]: StepHandler<Name> } = {
  resolveImage,
  createContainer,
  trustCertificates,
  runDockerfileLine,
  installPackages,
  mountFile,
  mountFiles,
  cloneRepository,
  updateRepository,
  mountArtifact,
  mountDirectory,
  runCommand,
  startService,
  applyNetworkPolicy,
  saveStage,
};

export const OPERATION_NAMES = Object.keys(STEP_HANDLERS) as OperationName[];

/** Restores the network policy if an earlier attempt blocked the network and crashed before it failed the session. */
async function restoreNetworkPolicy(step: ActiveStep): Promise<void> {
  const { sandbox, spec, session, host } = step;
  const expectedPolicy = sandbox.was_ready ? networkingFormat.parse(session.networking) : spec.setupNetworking;
  const stepSetsPolicy =
    step.row.kind === "network" || step.row.operation === "createContainer" || !sandbox.container_id;
  if (stepSetsPolicy || expectedPolicy.type === "none" || networkingFormat.parse(sandbox.network).type !== "none")
    return;
  await step.applyChange(async (transaction) =>
    transaction.setNetworkPolicy(await getEffectiveNetworkPolicy(transaction, spec)),
  );
  await enforceSandboxNetworkPolicy(host, sandbox.id);
}

async function runOperation<Name extends OperationName>(step: ActiveStep, name: Name): Promise<Run | undefined> {
  return STEP_HANDLERS[name](step, await readStepInput(step.host.store, step.session, step.row.id, name));
}

/**
 * Returns true if a separate build runs this session's stage steps. After a caller skips a stage step, the cache keys
 * no longer describe the stage, so the session runs the steps itself.
 */
async function usesSeparateBuild({ host, session }: ActiveStep): Promise<boolean> {
  if (session.purpose === "build" || !session.cache || cacheReportFormat.parse(session.cache).status === "off")
    return false;
  return !(await listStageSteps(host.store.db, session.id)).some(({ state }) => state === "skipped");
}

/**
 * Runs a stage step in this sandbox, and kills the processes that it leaves running. A cached image would not contain
 * them, and the result must not depend on whether the cache was used.
 */
async function runStageStep(step: ActiveStep): Promise<Run | undefined> {
  const { kind, operation } = step.row;
  if (step.session.purpose !== "build") await ensureContainer(step);
  if (kind === "resource" || kind === "command") await prepareWorkspace(step);
  const run = await runOperation(step, operation);
  if (!run) return undefined;
  // Outside a container, other sandboxes' processes are visible too, so only this run is stopped.
  const killProcesses = async () =>
    isContainerCapability(step.spec.need)
      ? (await step.getShell(ROOT_USER)).runCommand("berth_kill_orphaned_processes", run.directory)
      : run.stop();
  await Promise.all([killProcesses(), run.deleteSpooledInput()]);
  return run;
}

/** The result of a step that has succeeded, before it is recorded in the store. */
export class StepSuccess {
  readonly step: ActiveStep;
  readonly #exitCode: number | null;
  readonly #run: Run | undefined;

  constructor(step: ActiveStep, exitCode: number | null, run: Run | undefined) {
    this.step = step;
    this.#exitCode = exitCode;
    this.#run = run;
  }

  /** Records the success. `next` runs in the same transaction, because a commit takes as long as a quick step. */
  async commit<Result>(next?: (transaction: SessionTransaction) => Promise<Result>): Promise<Result | undefined> {
    const { host, attempt, onSuccess } = this.step;
    const result = await withSessionTransaction(host.store, attempt.sessionId, async (transaction) => {
      await finishStep(transaction, attempt, this.#exitCode);
      if (onSuccess) transaction.assertEpochAndPhase(attempt, "initializing");
      await onSuccess?.(transaction);
      return next?.(transaction);
    });
    // The run journal must keep the result until the store has it.
    this.#run?.release();
    return result;
  }
}

/** Executes a step, or waits for the build that does. The caller must commit the result. */
export async function executeStep(step: ActiveStep): Promise<StepSuccess> {
  await restoreNetworkPolicy(step);
  const { stage_key, operation } = step.row;
  const isRunByBuild = stage_key !== null && (await usesSeparateBuild(step));
  const run = await (isRunByBuild
    ? waitForBuildStep(step)
    : stage_key
      ? runStageStep(step)
      : runOperation(step, operation));
  return new StepSuccess(step, run || isRunByBuild ? 0 : null, run);
}
