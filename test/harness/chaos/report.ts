/** The statistics and the guarantee violations of a chaos run. */

const VIOLATION_LABELS = {
  repeatedCommand: "repeated commands (G1)",
  unexpectedUncertain: "`uncertain` from a worker, API or Temporal fault (G2)",
  disruptedSession: "disrupted sessions, or lost or duplicated log lines (G2)",
  stuckSession: "stuck sessions (G2)",
  wrongOutcome: "wrong outcomes (G3)",
  falseReady: "false `ready` (G4)",
  duplicate: "duplicate sessions or sandboxes (G5)",
  leak: "leaks (G5)",
} as const;

export interface Violation {
  kind: keyof typeof VIOLATION_LABELS;
  message: string;
}

/** Classifies the failpoint names that preload.ts generates. A failpoint inside a step also matches another type. */
export const FAILPOINT_PATTERNS_BY_TYPE = {
  "at a commit": /: (before|after) the commit of /,
  "after an engine request": /: after [A-Z]+ \//,
  "after a sandbox request": /: after sending berth_/,
  "after a gateway request": /: after sending policy$/,
  "inside a step": /^step /,
};

const MAX_MEDIAN_RECOVERY_MS = 5000;
/** With fewer samples, as in the test suite's short run, the median recovery time is reported but not checked. */
const MIN_RECOVERY_SAMPLE_COUNT = 50;

const computeMedian = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
const formatSeconds = (ms: number | undefined) => (ms === undefined ? "not measured" : `${(ms / 1000).toFixed(1)} s`);

type ReportRow = [label: string, value: string | number];

function countOccurrences(names: string[]): ReportRow[] {
  return [...Map.groupBy(names.toSorted(), (name) => name)].map(([name, group]) => [name, group.length]);
}

function formatSection(title: string, rows: ReportRow[]): string {
  return [title, ...rows.map(([label, value]) => `  ${label.padEnd(60)} ${value}`), ""].join("\n");
}

export class ChaosReport {
  /** One entry for each injected fault. */
  readonly faultNames: string[] = [];
  readonly reachedFailpoints = new Set<string>();
  readonly triggeredFailpoints = new Set<string>();
  /** One entry for each `session.error` event. */
  readonly failureCodes: string[] = [];
  /** One entry for each session that was initializing when its worker was killed. */
  readonly recoveryTimes: { sinceKillMs: number; sinceRestartMs: number }[] = [];
  readonly violations: Violation[] = [];
  sessionCount = 0;
  commandStartCount = 0;
  readonly #startedAt = Date.now();

  get #medianRecoveryMs(): number | undefined {
    return computeMedian(this.recoveryTimes.map(({ sinceRestartMs }) => sinceRestartMs));
  }

  get hasPassed(): boolean {
    const isRecoverySlow =
      this.recoveryTimes.length >= MIN_RECOVERY_SAMPLE_COUNT && (this.#medianRecoveryMs ?? 0) > MAX_MEDIAN_RECOVERY_MS;
    return this.violations.length === 0 && !isRecoverySlow;
  }

  formatText(): string {
    const failpointRows = Object.entries(FAILPOINT_PATTERNS_BY_TYPE).map(([type, pattern]) =>
      this.#countFailpoints(type, pattern),
    );
    const violationRows = Object.entries(VIOLATION_LABELS).map(
      ([kind, label]): ReportRow => [label, this.violations.filter((violation) => violation.kind === kind).length],
    );
    const medianSinceKillMs = computeMedian(this.recoveryTimes.map(({ sinceKillMs }) => sinceKillMs));
    return [
      formatSection("Faults injected", [...countOccurrences(this.faultNames), ["total", this.faultNames.length]]),
      formatSection("Failpoints triggered, of those reached", [...failpointRows, this.#countFailpoints("total", /./)]),
      formatSection("Session errors, each resolved by the harness", countOccurrences(this.failureCodes)),
      formatSection("Workload", [
        ["sessions", this.sessionCount],
        ["commands started", this.commandStartCount],
        ["duration", formatSeconds(Date.now() - this.#startedAt)],
      ]),
      formatSection(`Median time until a session's next event (${this.recoveryTimes.length} samples)`, [
        [
          `after its killed worker restarted (limit: ${formatSeconds(MAX_MEDIAN_RECOVERY_MS)})`,
          formatSeconds(this.#medianRecoveryMs),
        ],
        ["after its worker was killed", formatSeconds(medianSinceKillMs)],
      ]),
      formatSection("Violations", violationRows),
    ].join("\n");
  }

  #countFailpoints(label: string, pattern: RegExp): ReportRow {
    const countMatches = (names: Set<string>) => [...names].filter((name) => pattern.test(name)).length;
    return [label, `${countMatches(this.triggeredFailpoints)} of ${countMatches(this.reachedFailpoints)}`];
  }
}
