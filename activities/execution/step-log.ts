import type { ResolvedSpec } from "../../core/plan/spec.ts";
import { MaskingSink } from "../../sandbox/runner/masking-sink.ts";
import type { OutputSink } from "../../sandbox/runner/run.ts";
import { appendStepLog } from "../../store/sessions/step-logs.ts";
import type { AttemptId } from "../../store/sessions/steps.ts";
import type { Store } from "../../store/store.ts";

/** Creates a sink that masks secrets in a command's output from byte `offset`, and appends it to the step's log. */
export function createStepLogSink(store: Store, attempt: AttemptId, spec: ResolvedSpec, offset: number): OutputSink {
  return new MaskingSink(spec.secrets, offset, ({ text, from, to, dropped }) => {
    const truncationNotice = dropped > 0 ? `\n[berth: ${dropped} bytes of output were dropped]\n` : "";
    return appendStepLog(store, attempt, from, to, Buffer.from(truncationNotice + text, "latin1"));
  });
}
