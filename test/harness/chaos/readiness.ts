/** Checks G4: compares a `ready` session with its command records, the Docker engine and `/proc`. */
import { existsSync, readFileSync } from "node:fs";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { FINISHED_STEP_STATES } from "../../../core/session/phases.ts";
import { findStep } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import { type CommandRecord, MOUNTED_FILE_PATH, type Scenario, STAGE_FILE_PATH } from "./scenarios.ts";
import type { TestEnvironment } from "./test-environment.ts";

/** The time that Berth has to detect a fault in a ready session's sandbox. */
const DETECTION_TIMEOUT_MS = 5000;

interface SessionContext {
  environment: TestEnvironment;
  scenario: Scenario;
  readCommandRecords(): CommandRecord[];
}

const hasStepSucceeded = (session: Session, stepId: string) => findStep(session, stepId)?.state === "succeeded";

const listEndRecords = (context: SessionContext) => context.readCommandRecords().filter(({ type }) => type === "end");

const findEndRecord = (endRecords: CommandRecord[], stepId: string) =>
  endRecords.findLast((record) => record.stepId === stepId);

/** Finds a command whose step has succeeded, but which has no record in `endRecords`. */
function findInterruptedCommand({ commands }: Scenario, session: Session, endRecords: CommandRecord[]) {
  return commands.find(({ stepId }) => hasStepSucceeded(session, stepId) && !findEndRecord(endRecords, stepId));
}

function findStepViolation(context: SessionContext, session: Session): string | undefined {
  const unfinishedStep = session.steps.find(({ state }) => !FINISHED_STEP_STATES.includes(state));
  if (unfinishedStep) return `step ${unfinishedStep.id} is ${unfinishedStep.state}`;
  const interruptedCommand = findInterruptedCommand(context.scenario, session, listEndRecords(context));
  return interruptedCommand && `step ${interruptedCommand.stepId} has no end record`;
}

/** Inspects the sandbox through `/proc`. `pid` is the host pid of the container's init process. */
function findProcViolation(context: SessionContext, session: Session, pid: number): string | undefined {
  const { networking, fileContent, stageLines, commands } = context.scenario;
  const mountInfo = readFileSync(`/proc/${pid}/mountinfo`, "utf8");
  const endRecords = listEndRecords(context).filter(({ layerPath }) => mountInfo.includes(`upperdir=${layerPath},`));
  const interruptedCommand = findInterruptedCommand(context.scenario, session, endRecords);
  if (interruptedCommand) return `step ${interruptedCommand.stepId} has no end record in the current container`;
  const hasInterface = readFileSync(`/proc/${pid}/net/dev`, "utf8").includes("eth0");
  if (hasInterface !== (networking === "unrestricted"))
    return `eth0 is ${hasInterface ? "present" : "absent"}, but networking is ${networking}`;
  const rootPath = `/proc/${pid}/root`;
  if (hasStepSucceeded(session, "resource-1") && readFileSync(rootPath + MOUNTED_FILE_PATH, "utf8") !== fileContent)
    return `${MOUNTED_FILE_PATH} differs from the file resource`;
  const hasStage =
    stageLines.length > 0 && !session.steps.some(({ kind, state }) => kind === "image" && state === "skipped");
  if (hasStage && session.cache?.status === "off") return 'the session has a stage, but cache.status is "off"';
  if (hasStage && readFileSync(rootPath + STAGE_FILE_PATH, "utf8") !== `${stageLines.join("\n")}\n`)
    return `${STAGE_FILE_PATH} does not contain each stage line exactly once`;
  const exitedService = commands
    .filter(({ stepId, options }) => options.background && hasStepSucceeded(session, stepId))
    .find(({ stepId }) => !existsSync(`${rootPath}/proc/${findEndRecord(endRecords, stepId)?.pid}`));
  return exitedService && `service ${exitedService.stepId} is not running`;
}

async function findSandboxViolation(context: SessionContext, session: Session): Promise<string | undefined> {
  const container = context.environment.docker.getContainer(session.sandbox?.id ?? "");
  const inspectContainer = () =>
    container.inspect().catch((error) => (error.statusCode === 404 ? "absent" : undefined));
  const info = await waitUntil("the engine responds", inspectContainer);
  if (info === "absent" || !info.State.Running) return "the container is not running";
  if (Date.parse(info.State.StartedAt) > Date.parse(session.ready_at ?? "")) return "the container was restarted";
  try {
    return findProcViolation(context, session, info.State.Pid);
  } catch (error) {
    return `could not read /proc/${info.State.Pid}: ${error}`;
  }
}

/**
 * Returns the reason why `session` must not be `ready`, or undefined if there is none. A fault may just have hit the
 * sandbox, so a problem there counts only if the session is still ready after `DETECTION_TIMEOUT_MS`.
 */
export async function findReadinessViolation(
  context: SessionContext,
  session: Session,
  isStillReady: () => Promise<boolean>,
): Promise<string | undefined> {
  const stepViolation = findStepViolation(context, session);
  if (stepViolation) return stepViolation;
  const sandboxViolation = await findSandboxViolation(context, session);
  if (!sandboxViolation) return undefined;
  await waitUntil("the engine responds", () => context.environment.docker.ping());
  const isDetected = async () => !(await isStillReady());
  await waitUntil("the session leaves the ready phase", isDetected, DETECTION_TIMEOUT_MS).catch(() => {});
  return (await isStillReady()) ? sandboxViolation : undefined;
}
