/** Formats the text that the Temporal UI displays, which it renders as Markdown. */
import type { StepSummary } from "../core/plan/spec.ts";

const MAX_SUMMARY_BYTES = 200;
const ELLIPSIS_BYTES = 3;
const MAX_CHECKLIST_STEPS = 40;

/** Returns the UTF-8 length of one character. A lone surrogate, which `encodeURI` rejects, counts as one byte. */
const countUtf8Bytes = (character: string) => encodeURI(character.replace(/\p{Cs}/u, "?")).replace(/%../g, "x").length;

/**
 * Escapes a step's name for Markdown, and truncates it to `MAX_SUMMARY_BYTES`. Only characters that could start
 * formatting or a link are escaped, because the UI's timeline displays the same summary as plain text.
 */
export function formatStepSummary(stepName: string): string {
  let summary = "";
  let byteCount = 0;
  for (const character of stepName.replace(/[\\`*<~]|\](?=[([:])|(?<![A-Za-z0-9])_/g, "\\$&")) {
    byteCount += countUtf8Bytes(character);
    if (byteCount > MAX_SUMMARY_BYTES - ELLIPSIS_BYTES) return `${summary}…`;
    summary += character;
  }
  return summary;
}

/** Formats a Markdown checklist of up to `MAX_CHECKLIST_STEPS` steps, centered on the step at `currentIndex`. */
export function formatStepChecklist(
  steps: readonly StepSummary[],
  currentIndex: number,
  currentState: "running" | "stopped",
): string {
  const firstIndex = Math.max(0, Math.min(currentIndex - MAX_CHECKLIST_STEPS / 2, steps.length - MAX_CHECKLIST_STEPS));
  const lines = steps.slice(firstIndex, firstIndex + MAX_CHECKLIST_STEPS).map(({ name }, offset) => {
    const index = firstIndex + offset;
    const summary = formatStepSummary(name);
    if (index === currentIndex) return `- ${currentState === "running" ? "▶" : "✗"} **${summary}** (${currentState})`;
    return `- ${index < currentIndex ? "✓" : "○"} ${summary}`;
  });
  return [`${currentIndex} of ${steps.length} steps done`, "", ...lines].join("\n");
}
