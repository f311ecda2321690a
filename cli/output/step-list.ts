import type { Readable } from "node:stream";
import type { Step } from "../../client/client.ts";
import { formatDuration } from "./format.ts";
import type { Screen } from "./screen.ts";
import { formatStepLine, getLastLogLines } from "./session-format.ts";

const MAX_TAIL_LINES = 5;
const MAX_TAIL_CHARACTERS = 8192;
/** The delay before a running step's log is requested. Most steps end sooner, which saves the request. */
const TAIL_DELAY_MS = 200;
/** The rows that pending steps leave free: the last permanent line, the "and N more" line and the cursor. */
const RESERVED_ROW_COUNT = 3;

/** Opens a step's log as a stream that ends with the step. */
type LogFollower = (stepId: string, signal: AbortSignal) => Promise<Readable>;

interface RunningStep {
  startedAtMs: number;
  logTail: string;
  /** Aborts the log request. */
  controller: AbortController;
}

/**
 * Displays the steps of a session or build. On a terminal, ended steps are permanent lines, and running and pending
 * steps are live lines. Otherwise each state change is printed as one line.
 */
export class StepList {
  readonly #stepsById = new Map<string, Step>();
  readonly #runningStepsById = new Map<string, RunningStep>();
  readonly #screen: Screen;
  readonly #followLog: LogFollower;

  /** Of `initialSteps`, those that have already ended are not printed. */
  constructor(screen: Screen, initialSteps: Step[], followLog: LogFollower) {
    this.#screen = screen;
    this.#followLog = followLog;
    for (const step of initialSteps) {
      this.#stepsById.set(step.id, step);
      if (step.state === "running") this.#displayStep(step);
    }
  }

  /** Displays the live lines while `operation` runs. */
  async displayWhile<Result>(operation: () => Promise<Result>): Promise<Result> {
    try {
      return await this.#screen.withLiveLines(() => this.#formatLiveLines(), operation);
    } finally {
      for (const { controller } of this.#runningStepsById.values()) controller.abort();
    }
  }

  /** Records and displays a step's state. Ignores a duplicate or stale update of the same attempt. */
  updateStep(step: Step): void {
    const previous = this.#stepsById.get(step.id);
    const isStale = step.state === "running" && previous?.state !== "pending";
    if (previous?.attempt === step.attempt && (previous.state === step.state || isStale)) return;
    this.#stepsById.set(step.id, step);
    this.#runningStepsById.get(step.id)?.controller.abort();
    this.#runningStepsById.delete(step.id);
    this.#displayStep(step);
  }

  #displayStep(step: Step): void {
    if (step.state === "running" && this.#screen.isInteractive) this.#trackRunningStep(step);
    else if (step.state !== "pending") this.#screen.printLine(formatStepLine(step));
  }

  #trackRunningStep({ id, started_at }: Step): void {
    // The server's clock may be ahead of the local one.
    const startedAtMs = Math.min(Date.now(), Date.parse(started_at ?? "") || Infinity);
    const runningStep = { startedAtMs, logTail: "", controller: new AbortController() };
    this.#runningStepsById.set(id, runningStep);
    // The log tail is optional, so errors are ignored.
    setTimeout(() => this.#readLogTail(id, runningStep).catch(() => {}), TAIL_DELAY_MS).unref();
  }

  async #readLogTail(stepId: string, runningStep: RunningStep): Promise<void> {
    const { signal } = runningStep.controller;
    signal.throwIfAborted();
    const log = await this.#followLog(stepId, signal);
    for await (const text of log.setEncoding("utf8"))
      runningStep.logTail = (runningStep.logTail + text).slice(-MAX_TAIL_CHARACTERS);
  }

  #formatLiveLines(): string[] {
    const steps = [...this.#stepsById.values()];
    const runningLines = steps.flatMap((step) => {
      const runningStep = this.#runningStepsById.get(step.id);
      if (!runningStep) return [];
      return [
        formatStepLine(step, formatDuration(Date.now() - runningStep.startedAtMs)),
        ...getLastLogLines(runningStep.logTail, MAX_TAIL_LINES).map((line) => `  │ ${line}`),
      ];
    });
    const pendingLines = steps.filter(({ state }) => state === "pending").map((step) => formatStepLine(step));
    const maxPendingLines = Math.max(1, this.#screen.rowCount - runningLines.length - RESERVED_ROW_COUNT);
    const omittedCount = pendingLines.length - maxPendingLines;
    const overflowLines = omittedCount > 0 ? [`○ and ${omittedCount} more`] : [];
    return [...runningLines, ...pendingLines.slice(0, maxPendingLines), ...overflowLines];
  }
}

/** Returns copies of `steps` in their initial state. */
export const resetStepsToPending = (steps: Step[]): Step[] =>
  steps.map((step) => ({ ...step, state: "pending", attempt: 0, started_at: null, ended_at: null }));
