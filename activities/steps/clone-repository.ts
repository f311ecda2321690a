import { SessionFailureError } from "../../core/errors.ts";
import { getUpdateStepId } from "../../core/plan/resource-entries.ts";
import type { Repository } from "../../core/plan/spec.ts";
import type { SandboxShell } from "../../sandbox/runner/sandbox-shell.ts";
import { loadShellScript } from "../../sandbox/shell-scripts.ts";
import { listStageSteps, type StepRow } from "../../store/sessions/steps.ts";
import type { ActiveStep, StepHandler } from "../execution/active-step.ts";
import { runStepCommand } from "../execution/step-command.ts";
import { createOwnedDirectory } from "../lifecycle/workspace-directories.ts";

/** Runs a git script in the sandbox, under its network policy. `user` defaults to the session's user. */
async function runGit(
  step: ActiveStep,
  scriptName: string,
  { path, url, checkout, token }: Repository,
  buildExtraArgs: (shell: SandboxShell) => string[],
  user?: string,
) {
  const context = step.buildContext({ user, cwd: "/", env: token ? { BERTH_GIT_TOKEN: token } : {} });
  const shell = await step.getShell(context.user);
  const { protocol, host } = new URL(url);
  const branch = checkout?.type === "branch" ? checkout.name : "";
  return runStepCommand(step, {
    context,
    shell: "posix",
    script: loadShellScript("git-common") + loadShellScript(scriptName),
    args: [url, `${protocol}//${host}`, shell.resolvePath(path), branch, ...buildExtraArgs(shell)],
    idempotent: true,
  });
}

/** Clones a repository, and checks out the requested branch or commit. */
export const cloneRepository: StepHandler<"cloneRepository"> = async (step, repository) => {
  const { path, checkout } = repository;
  await createOwnedDirectory(step, (await step.getShell(step.buildContext().user)).owner, path);
  return runGit(step, "git-clone", repository, () => [checkout?.type === "commit" ? checkout.sha : ""]);
};

/** Finds the clone step that an update step belongs to. */
async function findCloneStep({ host, session, row }: ActiveStep): Promise<StepRow | undefined> {
  return (await listStageSteps(host.store.db, session.id)).find(({ id }) => getUpdateStepId(id) === row.id);
}

/** Returns true if the session's build cloned the repository after the session was created. */
async function isCloneFresh(step: ActiveStep): Promise<boolean> {
  const { host, session } = step;
  if (!session.build_id) return false;
  const cloneStep = await findCloneStep(step);
  const buildStep = (await listStageSteps(host.store.db, session.build_id)).find(
    ({ stage_key }) => stage_key === cloneStep?.stage_key,
  );
  return (
    cloneStep?.state === "succeeded" &&
    buildStep?.state === "succeeded" &&
    (buildStep.started_at ?? 0) > session.created_at
  );
}

/**
 * Runs the update script. If the session's user is root, it runs as the owner of `.git`: a cached step may have changed
 * that owner, and git rejects a repository that another user owns.
 */
async function runGitUpdate(step: ActiveStep, repository: Repository & { kept: string[] }) {
  const shell = await step.getShell(step.buildContext().user);
  const owner =
    shell.account.uid === 0
      ? await shell.readOutput("stat", "-c", "%u:%g", `${shell.resolvePath(repository.path)}/.git`)
      : "";
  const user = /^([1-9]\d*:\d+)\n$/.exec(owner)?.[1];
  return runGit(step, "git-update", repository, ({ resolvePath }) => repository.kept.map(resolvePath), user);
}

/** Updates a repository whose clone came from the cache. */
export const updateRepository: StepHandler<"updateRepository"> = async (step, repository) => {
  if (step.session.purpose !== "build") return (await isCloneFresh(step)) ? undefined : runGitUpdate(step, repository);
  if ((await findCloneStep(step))?.state !== "cached") return undefined;
  // A build ignores a failed fetch, because each session also fetches and reports the failure in its own step.
  return runGitUpdate(step, repository).catch((error) => {
    if (error instanceof SessionFailureError && error.code === "command_failed") return undefined;
    throw error;
  });
};
