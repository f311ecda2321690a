/** Formats sessions, their steps and their errors. */
import { stripVTControlCharacters } from "node:util";
import type { CacheReport, Session, SessionError, Step } from "../../core/schemas/responses/sessions.ts";
import { FORWARD_PORTS_METADATA_KEY } from "../devcontainer/forward-ports.ts";
import { formatCount, formatDuration, formatElapsedTime, formatTable } from "./format.ts";
import { stripControlCharacters } from "./print.ts";

const MAX_ERROR_OUTPUT_LINES = 20;

const SYMBOL_BY_STEP_STATE: Record<Step["state"], string> = {
  pending: "○",
  running: "▶",
  succeeded: "✓",
  cached: "✓",
  failed: "✗",
  uncertain: "?",
  skipped: "-",
};

/** Formats a step as one line, such as `✓ build (attempt 2, 1.5 s)`. */
export function formatStepLine(step: Step, duration = formatElapsedTime(step.started_at, step.ended_at)): string {
  const isExecuted = step.state !== "cached" && step.state !== "skipped";
  const details = [step.attempt > 1 && `attempt ${step.attempt}`, isExecuted ? duration : step.state].filter(Boolean);
  return `${SYMBOL_BY_STEP_STATE[step.state]} ${step.name}${details.length > 0 ? ` (${details.join(", ")})` : ""}`;
}

/** Formats the results of the cache and pool lookups. Returns no lines if the session used neither. */
export function formatCacheLines(cache: CacheReport | null, isWarm: boolean): string[] {
  const poolLines = isWarm ? ["Sandbox: warm, from the environment's pool"] : [];
  if (!cache) return poolLines;
  const { status, cached_steps, age_seconds, miss_reason } = cache;
  const age =
    age_seconds === null ? "" : `, built ${formatDuration(Math.max(1, age_seconds) * 1000).replace(".0", "")} ago`;
  const cachedSteps = cached_steps > 0 ? `, ${formatCount(cached_steps, "step")}${age}` : "";
  return [`Cache: ${status}${cachedSteps}${miss_reason ? ` (${miss_reason.message})` : ""}`, ...poolLines];
}

/**
 * Returns the last `lineCount` non-empty lines of `log`, without escape sequences. A progress bar redraws its line with
 * a carriage return, so only the text after the last one is kept. The exception is a carriage return before a colon,
 * which is part of a shell's error message about a script with CRLF line endings.
 */
export function getLastLogLines(log: string, lineCount: number): string[] {
  const lines = stripVTControlCharacters(log).split("\n");
  const visibleLines = lines.map((line) => line.trimEnd().replace(/^.*\r(?!['’]?: )/s, ""));
  return visibleLines.filter(Boolean).slice(-lineCount);
}

/** Formats an error's message and the tail of the failed step's output. */
export const formatErrorLines = ({ message, output }: SessionError) => [
  `  ${message}`,
  ...getLastLogLines(output, MAX_ERROR_OUTPUT_LINES).map((line) => `  | ${line}`),
];

export function formatStepTable(steps: Step[]): string {
  const rows = steps.map((step) => [
    step.id,
    step.name,
    step.state,
    String(step.exit_code ?? ""),
    String(step.attempt || ""),
    step.started_at ?? "",
    formatElapsedTime(step.started_at, step.ended_at),
  ]);
  return formatTable([["STEP", "NAME", "STATE", "EXIT", "ATTEMPT", "STARTED", "DURATION"], ...rows]);
}

/** Formats a session's phase and error, followed by the commands that apply to it in that phase. */
export function formatSessionSummary(session: Session): string {
  const { id, phase, error } = session;
  const reason = session.queued_reason ?? session.termination_reason;
  const lines = [`${id} is ${phase}${reason ? ` (${reason})` : ""}`];
  if (phase === "ready") lines[0] += ` after ${formatElapsedTime(session.created_at, session.ready_at)}`;
  if (error) lines.push(...formatErrorLines(error));
  if (session.workflow_url) lines.push(`  Workflow:   ${session.workflow_url}`);
  if (phase === "ready") lines.push(`  Run:        berth exec ${id} -- ls`);
  const ports = session.metadata[FORWARD_PORTS_METADATA_KEY];
  if (phase === "ready" && ports) lines.push(`  Forward:    berth forward ${id}    (ports: ${ports})`);
  if (phase === "failed" || phase === "uncertain")
    lines.push(`  Resolve:    berth resolve ${id} retry|skip|recreate|fail`);
  if (phase !== "terminated") lines.push(`  Terminate:  berth rm ${id}`);
  return stripControlCharacters(lines.join("\n"));
}
