import type { SessionFailureCode } from "../../../core/errors.ts";
import { sleep, waitUntil } from "../../support/wait.ts";
import { auditLeaks, auditSession, listSessionErrors } from "./audit.ts";
import type { SeededRandom } from "./random.ts";
import type { ChaosReport, Violation } from "./report.ts";
import { SessionDriver } from "./session-driver.ts";
import type { SessionSummary, TestEnvironment } from "./test-environment.ts";

const CONCURRENT_SESSION_COUNT = 3;
/** Limits the faults that target one session, so that the session also reaches its later steps. */
const MAX_FAULTS_PER_SESSION = 4;
/** A fault that has no effect in this many consecutive attempts no longer works, and fails the run. */
const MAX_INJECTION_ATTEMPTS = 50;
const PROGRESS_TIMEOUT_MS = 120_000;

export interface Fault {
  name: string;
  /** The number of faults of this kind in every 1,000. */
  weight: number;
  /** Returns false if the fault had no effect, for example because its session had just ended. */
  inject(batch: FaultBatch): Promise<boolean>;
}

/** Injects a list of faults one at a time while sessions run, waits for the sessions to end, and audits them. */
export class FaultBatch {
  readonly name: string;
  readonly environment: TestEnvironment;
  readonly random: SeededRandom;
  readonly report: ChaosReport;
  /** The violations in this batch. Each message names its session or the batch. */
  readonly violations: Violation[] = [];
  /** The faults with their timestamps, then the commands, records and events of each session with a violation. */
  readonly debugLines: string[] = [];
  readonly #drivers: SessionDriver[] = [];
  readonly #activeDrivers = new Set<SessionDriver>();
  readonly #abortController = new AbortController();
  #isInjecting = true;
  /** The failure codes that the current fault may cause in any session, including one that starts during it. */
  #sharedFailureCodes: readonly SessionFailureCode[] = [];

  constructor(name: string, environment: TestEnvironment, random: SeededRandom, report: ChaosReport) {
    this.name = name;
    this.environment = environment;
    this.random = random;
    this.report = report;
  }

  /** Runs the batch, and adds its results to `violations` and `report`. */
  async runFaults(faults: Fault[], hasOnlyProcessFaults: boolean): Promise<void> {
    const { berth } = this.environment;
    const sessionLoops = Promise.all(Array.from({ length: CONCURRENT_SESSION_COUNT }, () => this.#runSessionLoop()));
    try {
      for (const fault of faults) await this.#injectFault(fault);
    } catch (error) {
      this.#recordViolations([{ kind: "stuckSession", message: String(error) }]);
      this.#abortController.abort();
    }
    this.#isInjecting = false;
    const timer = setTimeout(() => this.#abortController.abort(), PROGRESS_TIMEOUT_MS);
    await sessionLoops;
    clearTimeout(timer);

    if (!berth.api.isRunning) return;
    const drivers = this.#drivers.filter(({ id }) => id);
    for (const { id } of drivers) await berth.call("DELETE", `sessions/${id}`);
    this.#recordViolations(await auditLeaks(this.environment));
    for (const driver of drivers) await this.#auditDriver(driver, hasOnlyProcessFaults);
  }

  logDebugLine(text: string): void {
    this.debugLines.push(`${new Date().toISOString()} ${text}`);
  }

  /** Waits until a live session satisfies `isEligible`, and returns a random one as the target of a fault. */
  async pickTarget(
    isEligible: (session: SessionSummary) => boolean,
  ): Promise<SessionSummary & { driver: SessionDriver }> {
    const findTarget = () => {
      const candidates = this.environment.listSessions("queued", "initializing", "ready").flatMap((session) => {
        const driver = this.#activeDrivers.values().find(({ id }) => id === session.id);
        const isAvailable = driver && !driver.isDeleted && driver.targetedFaultCount < MAX_FAULTS_PER_SESSION;
        return isAvailable && isEligible(session) ? [{ ...session, driver }] : [];
      });
      return candidates.length > 0 && this.random.pickItem(candidates);
    };
    const target = await waitUntil("a session is eligible for the fault", findTarget, PROGRESS_TIMEOUT_MS);
    target.driver.targetedFaultCount++;
    this.logDebugLine(`  target: ${target.title}, phase: ${target.phase}`);
    return target;
  }

  /**
   * Records which sessions are initializing now. Returns a function that waits until one or all of them have a new
   * event, and returns the times of those events.
   */
  trackProgress(required: "one" | "all"): () => Promise<number[]> {
    const startedAt = Date.now();
    const sessionIds = this.environment.listSessions("initializing").map(({ id }) => id);
    const requiredCount = required === "all" ? sessionIds.length : Math.min(1, sessionIds.length);
    const findEventTimes = () => {
      const eventTimes = this.environment.listNextEventTimes(sessionIds, startedAt);
      return eventTimes.length >= requiredCount && eventTimes;
    };
    return () => waitUntil(`${required} of ${sessionIds} have a new event`, findEventTimes, PROGRESS_TIMEOUT_MS);
  }

  /** Runs `injectFault`, and allows `codes` in every session that is live at any time during it. */
  async withAllowedFailureCodes(codes: readonly SessionFailureCode[], injectFault: () => Promise<void>): Promise<void> {
    this.#sharedFailureCodes = codes;
    for (const driver of this.#activeDrivers) driver.allowFailureCodes(codes);
    await injectFault();
    this.#sharedFailureCodes = [];
  }

  /** Injects `fault` while a command is running, and repeats until it has an effect. */
  async #injectFault(fault: Fault): Promise<void> {
    for (let attempt = 0; attempt < MAX_INJECTION_ATTEMPTS; attempt++) {
      await sleep(this.random.nextInt(500));
      this.#assertDaemonsRunning();
      await waitUntil("a command is running", () => this.environment.hasRunningCommand(), PROGRESS_TIMEOUT_MS);
      this.logDebugLine(fault.name);
      if (!(await fault.inject(this))) continue;
      this.report.faultNames.push(fault.name);
      return;
    }
    throw new Error(`the fault "${fault.name}" had no effect in ${MAX_INJECTION_ATTEMPTS} attempts`);
  }

  #assertDaemonsRunning(): void {
    for (const [name, daemon] of Object.entries(this.environment.daemons))
      if (!daemon.isRunning) throw new Error(`the ${name} process exited unexpectedly`);
  }

  /** Runs one session after another until all faults are injected. */
  async #runSessionLoop(): Promise<void> {
    const { signal } = this.#abortController;
    while (this.#isInjecting) {
      const label = `${this.name}.${this.#drivers.length}`;
      const driver = new SessionDriver(this.environment, label, this.random.fork(label), signal);
      driver.allowFailureCodes(this.#sharedFailureCodes);
      this.#drivers.push(driver);
      this.#activeDrivers.add(driver);
      try {
        await driver.runSession();
      } catch (error) {
        driver.violations.push(
          signal.aborted
            ? { kind: "stuckSession", message: "the session had not finished when the batch was aborted" }
            : { kind: "disruptedSession", message: String(error) },
        );
        await sleep(1000);
      }
      this.#activeDrivers.delete(driver);
    }
  }

  async #auditDriver(driver: SessionDriver, hasOnlyProcessFaults: boolean): Promise<void> {
    const events = await this.environment.berth.listEvents(driver);
    const records = driver.readCommandRecords();
    this.report.sessionCount++;
    this.report.commandStartCount += records.filter(({ type }) => type === "start").length;
    this.report.failureCodes.push(...listSessionErrors(events).map(({ code }) => code));
    const violations = await auditSession(driver, events, hasOnlyProcessFaults);
    if (violations.length === 0) return;
    this.#recordViolations(violations, driver.label);
    const details = [driver.scenario.commands, ...records, ...events];
    this.debugLines.push(`Session ${driver.label}:`, ...details.map((item) => `  ${JSON.stringify(item)}`));
  }

  #recordViolations(violations: Violation[], source = this.name): void {
    this.report.violations.push(...violations);
    this.violations.push(...violations.map(({ kind, message }) => ({ kind, message: `${source}: ${message}` })));
  }
}
