/**
 * Runs a step's command through the run journal, so that it starts at most once however often the activity is retried.
 */

import { SessionFailureError } from "../../core/errors.ts";
import type { ExecContext } from "../../core/exec/context.ts";
import { formatExportFileName, parseEnvFile } from "../../core/exec/env-files.ts";
import { DEFAULT } from "../../core/limits.ts";
import { isUserCommandStep } from "../../core/plan/spec.ts";
import { diagnoseCommandFailure, type ExitStatus } from "../../core/session/failure-diagnosis.ts";
import { runIdFormat } from "../../core/stored/sandbox.ts";
import { sleepUnlessAborted } from "../../platform/async/timers.ts";
import type { LaunchOptions, OutputSink, Run } from "../../sandbox/runner/run.ts";
import type { CommandInput, SandboxShell } from "../../sandbox/runner/sandbox-shell.ts";
import { readStepLogTail } from "../../store/sessions/step-logs.ts";
import { listStageSteps, recordRunId, retryStep } from "../../store/sessions/steps.ts";
import type { ActiveStep } from "./active-step.ts";
import { createStepLogSink } from "./step-log.ts";

const MAX_POLL_INTERVAL_MS = 400;
/** Limits reruns of an idempotent command after an unknown outcome, in case the command itself causes that outcome. */
const MAX_UNKNOWN_OUTCOME_RERUNS = 3;
const INITIAL_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 10_000;

/** The command that a step runs in its sandbox. */
export interface StepCommand extends Pick<LaunchOptions, "shell" | "restart"> {
  context: ExecContext;
  script?: string;
  args?: string[];
  stdin?: CommandInput;
  /** `null` disables the timeout. The default is `DEFAULT.stepTimeoutSeconds`. */
  timeoutSeconds?: number | null;
  /** Whether the command may run again after an unknown outcome. */
  idempotent: boolean;
  /** The number of additional attempts after a failure. The default is 0. */
  retries?: number;
}

/** The run of a step's current attempt. */
export interface AttachedCommand {
  shell: SandboxShell;
  run: Run;
  logSink: OutputSink;
  /** Resolves when the command has started. The channel responds in order, so later requests need not await this. */
  started: Promise<void>;
}

/**
 * Returns the name of the step's export files, which sort by step position. A stage step uses its index within the
 * stage, because a build's plan has other steps between the stage steps.
 */
async function getExportFileName({ host, row, session }: ActiveStep): Promise<string> {
  const stageSteps = row.stage_key ? await listStageSteps(host.store.db, session.id) : undefined;
  const position = stageSteps?.findIndex(({ id }) => id === row.id) ?? row.position;
  return formatExportFileName(isUserCommandStep(row) ? "step" : "default", position, row.attempt);
}

/** Resolves the working directory, environment variables and timeout of `command`. */
export async function buildLaunchOptions(
  step: ActiveStep,
  shell: SandboxShell,
  command: StepCommand,
): Promise<LaunchOptions> {
  const { context, args = [], timeoutSeconds = DEFAULT.stepTimeoutSeconds, restart } = command;
  const env = await shell.buildEnvironment(context, await getExportFileName(step));
  return { shell: command.shell, args, cwd: shell.resolvePath(context.cwd), env, timeoutSeconds, restart };
}

/** Starts the command of the step's current attempt, or attaches to it if it has already started. */
export async function startOrAttachCommand(step: ActiveStep, command: StepCommand): Promise<AttachedCommand> {
  const { store } = step.host;
  const { user } = command.context;
  const shell = await step.getShell(user);
  let runId = step.row.ticket && runIdFormat.parse(step.row.ticket);
  if (!runId) {
    const newRun = await shell.createRun(command.script ?? "", command.stdin);
    runId = await recordRunId(store, step.attempt, { name: newRun.id, user });
    // A concurrent activity attempt recorded its run first.
    if (runId.name !== newRun.id) newRun.release();
  }
  const run = shell.getRun(runId.name);
  const started = run.start(await buildLaunchOptions(step, shell, command));
  return { shell, run, started, logSink: createStepLogSink(store, step.attempt, step.spec, step.row.log_offset) };
}

/** Builds the error for a command that did not succeed. `exit` is `undefined` if its run journal entry is missing. */
export async function diagnoseStepExit(
  step: ActiveStep,
  shell: SandboxShell,
  command: StepCommand,
  exit: ExitStatus | undefined,
): Promise<SessionFailureError> {
  if (!exit)
    return new SessionFailureError(
      "outcome_unknown",
      "the command's run journal entry is missing from the sandbox, so it may or may not have run",
    );
  const { session, row, spec, host } = step;
  return diagnoseCommandFailure({
    exit,
    timeoutSeconds: command.timeoutSeconds ?? DEFAULT.stepTimeoutSeconds,
    output: await readStepLogTail(host.store.db, session.id, row.id, row.attempt),
    isDiskFull: await shell.testCommand("berth_is_disk_full", shell.resolvePath(command.context.cwd)),
    script: command.script ?? "",
    crlfScripts: spec.crlfScripts,
  });
}

/**
 * Advances the step to its next attempt if `command` allows another one, and otherwise throws `failure`.
 * The attempt count is in the store, so that it survives a worker crash.
 */
export async function startNextAttemptOrThrow(
  step: ActiveStep,
  { run }: AttachedCommand,
  command: StepCommand,
  failure: SessionFailureError,
): Promise<void> {
  const rerunCount = step.row.attempt - step.row.first_attempt;
  const maxRetries = command.retries ?? 0;
  const isOutcomeUnknown = failure.code === "outcome_unknown";
  const canRerun = isOutcomeUnknown
    ? command.idempotent && rerunCount < maxRetries + MAX_UNKNOWN_OUTCOME_RERUNS
    : rerunCount < maxRetries;
  if (!canRerun) throw failure;
  await run.stop();
  const delayMs = isOutcomeUnknown ? 0 : Math.min(INITIAL_RETRY_DELAY_MS * 2 ** rerunCount, MAX_RETRY_DELAY_MS);
  await sleepUnlessAborted(delayMs, step.signal);
  step.signal.throwIfAborted();
  step.row = await retryStep(step.host.store, step.attempt, failure.exitCode);
  run.release();
}

/** Makes the step's exports visible to later commands. Throws `invalid_export` if `$BERTH_ENV` has an invalid line. */
export async function publishAndValidateExports(step: ActiveStep, shell: SandboxShell): Promise<void> {
  const files = await shell.publishExports(await getExportFileName(step));
  const [invalidLineNumber] = files.flatMap(({ name, text }) =>
    name.endsWith(".env") ? parseEnvFile(text).badLines : [],
  );
  if (invalidLineNumber)
    throw new SessionFailureError(
      "invalid_export",
      `line ${invalidLineNumber} of $BERTH_ENV must be NAME=value, without "export" or unexpanded variables`,
      0,
    );
}

/** Runs `command` to completion, with the retries that it allows, and returns the run that succeeded. */
export async function runStepCommand(step: ActiveStep, command: StepCommand): Promise<Run> {
  for (;;) {
    const attached = await startOrAttachCommand(step, command);
    const { shell, run, logSink, started } = attached;
    const [, exit] = await Promise.all([
      started,
      run.followOutput({ out: logSink }, step.signal, MAX_POLL_INTERVAL_MS),
    ]);
    if (exit?.code === 0 && !exit.timedOut) {
      await publishAndValidateExports(step, shell);
      // A command that ran as root may have changed the user accounts.
      if (shell.account.uid === 0) await step.host.shells.closeStaleShells(step.sandbox.id);
      return run;
    }
    await startNextAttemptOrThrow(step, attached, command, await diagnoseStepExit(step, shell, command, exit));
  }
}
