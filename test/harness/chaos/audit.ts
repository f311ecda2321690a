/** The checks after a batch of faults: compares Berth's records with the commands' own records, and finds leaks. */
import { PHASE_BY_FAILURE_CODE } from "../../../core/errors.ts";
import type { SessionEvent } from "../../../core/schemas/responses/events.ts";
import type { Session, SessionError } from "../../../core/schemas/responses/sessions.ts";
import { findStep } from "../../support/session-requests.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";
import type { Violation } from "./report.ts";
import { PLANNED_EXIT_CODE } from "./scenarios.ts";
import type { SessionDriver } from "./session-driver.ts";
import type { TestEnvironment } from "./test-environment.ts";

const CLEANUP_TIMEOUT_MS = 60_000;

export const listSessionErrors = (events: SessionEvent[]): SessionError[] =>
  events.flatMap((event) => (event.type === "session.error" ? [event.error] : []));

const listResolveEvents = (events: SessionEvent[]) => events.filter((event) => event.type === "session.resolved");

/**
 * Checks G1. A command may start again in the same container only because of a resolve action, `retries`, or
 * `idempotent` after a fault that deleted the run journal.
 */
function* findRepeatedCommands(driver: SessionDriver, events: SessionEvent[]): Generator<Violation> {
  const { allowedFailureCodes, scenario } = driver;
  const records = driver.readCommandRecords();
  for (const { stepId, options } of scenario.commands) {
    if (options.idempotent && allowedFailureCodes.has("outcome_unknown")) continue;
    // In a restarted sandbox, both `retry` and `skip` start every service again.
    const isRestartableService = options.background && allowedFailureCodes.has("sandbox_restarted");
    const rerunRequests = listResolveEvents(events).filter(
      ({ action, step_id }) =>
        (action === "retry" && step_id === stepId) ||
        (isRestartableService && (action === "retry" || action === "skip")),
    );
    const maxStartCount = (1 + rerunRequests.length) * (1 + (options.retries ?? 0));
    const starts = records.filter((record) => record.type === "start" && record.stepId === stepId);
    for (const { length } of Map.groupBy(starts, ({ layerPath }) => layerPath).values()) {
      if (length <= maxStartCount) continue;
      yield {
        kind: "repeatedCommand",
        message: `${stepId} started ${length} times, expected at most ${maxStartCount}`,
      };
    }
  }
}

/** Finds session errors that neither the scenario nor an injected fault explains. */
function* findUnexpectedErrors(
  { scenario, allowedFailureCodes }: SessionDriver,
  events: SessionEvent[],
  hasOnlyProcessFaults: boolean,
): Generator<Violation> {
  const hadSandboxFault = allowedFailureCodes.size > 0;
  for (const error of listSessionErrors(events)) {
    const command = scenario.commands.find(({ stepId }) => stepId === error.step_id);
    // If a fault failed an earlier attempt, that attempt consumed the retry that was meant for the planned failure.
    const wasRetryConsumed =
      hadSandboxFault &&
      events.some(
        (event) =>
          "step" in event &&
          event.step.id === error.step_id &&
          ![null, 0, PLANNED_EXIT_CODE].includes(event.step.exit_code),
      );
    const isPlanned =
      command?.failsOnce && (!command.options.retries || wasRetryConsumed) && error.exit_code === PLANNED_EXIT_CODE;
    if (isPlanned || allowedFailureCodes.has(error.code)) continue;
    const message = `unexpected session error ${error.code}: ${error.message}`;
    if (hasOnlyProcessFaults && PHASE_BY_FAILURE_CODE[error.code] === "uncertain")
      yield { kind: "unexpectedUncertain", message };
    else yield { kind: hadSandboxFault ? "wrongOutcome" : "disruptedSession", message };
  }
}

/** Checks the session's termination reason, and the state and log of each step that succeeded. */
async function* findWrongResults(driver: SessionDriver, session: Session): AsyncGenerator<Violation> {
  if (session.termination_reason !== "deleted")
    yield {
      kind: "disruptedSession",
      message: `termination_reason is ${session.termination_reason}, expected deleted`,
    };
  const records = driver.readCommandRecords();
  for (const { stepId, lineCount, options } of driver.scenario.commands) {
    if (findStep(session, stepId)?.state !== "succeeded") continue;
    if (!records.some((record) => record.type === "end" && record.stepId === stepId))
      yield { kind: "wrongOutcome", message: `${stepId} is recorded as succeeded, but has no end record` };
    // Output is stored in the run journal, which a fault may have deleted. A service's output is copied with a delay.
    if (driver.allowedFailureCodes.has("outcome_unknown") || options.background) continue;
    const fullLog = await driver.environment.berth.getStepLog(session, stepId);
    const lastAttemptLog = fullLog.split(/\n\[berth: attempt \d+\]\n/).at(-1);
    const expectedLog = Array.from({ length: lineCount }, (_, index) => `${index + 1}\n`).join("");
    if (lastAttemptLog !== expectedLog)
      yield { kind: "disruptedSession", message: `the log of ${stepId} is ${JSON.stringify(lastAttemptLog)}` };
  }
}

/** Checks G5: one session for each idempotency key, and one container for each create or `recreate`. */
function* findDuplicates(driver: SessionDriver, events: SessionEvent[]): Generator<Violation> {
  const sessionCount = driver.environment.berth.query("select id from sessions where title = ?", driver.label).length;
  if (sessionCount !== 1) yield { kind: "duplicate", message: `one idempotency key created ${sessionCount} sessions` };
  const containerCount = new Set(driver.readCommandRecords().map(({ layerPath }) => layerPath)).size;
  const maxCount = 1 + listResolveEvents(events).filter(({ action }) => action === "recreate").length;
  if (containerCount > maxCount)
    yield { kind: "duplicate", message: `commands ran in ${containerCount} containers, expected at most ${maxCount}` };
}

/** Returns the violations of a session that has ended. */
export async function auditSession(
  driver: SessionDriver,
  events: SessionEvent[],
  hasOnlyProcessFaults: boolean,
): Promise<Violation[]> {
  const session = await driver.environment.berth.getSession(driver);
  return [
    ...driver.violations,
    ...findRepeatedCommands(driver, events),
    ...findUnexpectedErrors(driver, events, hasOnlyProcessFaults),
    ...findDuplicates(driver, events),
    ...(await Array.fromAsync(findWrongResults(driver, session))),
  ];
}

/** Describes each remaining container, volume and live sandbox row or, if there is none, each running workflow. */
async function listRemainingResources({ docker, temporal, berth }: TestEnvironment): Promise<string[]> {
  const containers = await docker.listContainers({ all: true });
  const { Volumes } = await docker.listVolumes();
  const resources = [
    ...containers
      .filter(({ Labels }) => Labels["berth.role"] !== "gateway")
      .map(({ Names, State }) => `container ${Names} (${State})`),
    ...(Volumes ?? []).map(({ Name }) => `volume ${Name}`),
    ...berth
      .query<{ id: string }>("select id from sandboxes where ended = 0")
      .map(({ id }) => `live sandbox row ${id}`),
  ];
  if (resources.length > 0) return resources;
  const listArgs = ["workflow", "list", "--query", "ExecutionStatus = 'Running'", "--output", "json"];
  const workflows: { execution: { workflowId: string } }[] = JSON.parse(
    await runTemporalCli(listArgs, temporal.address),
  );
  return workflows.map(({ execution }) => `running workflow ${execution.workflowId}`);
}

/** Returns the resources that remain after `CLEANUP_TIMEOUT_MS`. All sessions must have ended. */
export async function auditLeaks(environment: TestEnvironment): Promise<Violation[]> {
  const isClean = async () => (await listRemainingResources(environment)).length === 0;
  if (await waitUntil("all resources are removed", isClean, CLEANUP_TIMEOUT_MS).catch(() => false)) return [];
  const resources = await listRemainingResources(environment);
  return resources.map((resource) => ({ kind: "leak", message: `${resource} still exists` }));
}
