import { condition, defineSignal, setHandler, workflowInfo } from "@temporalio/workflow";
import { type EpochInput, SESSION_CHANGED_SIGNAL } from "../core/protocols/workflow.ts";
import { storeActivities } from "./activity-proxies.ts";

/** Watches a session's database row for the duration of one epoch. */
export class SessionWatcher {
  /** True if `watchChanges` ended while the session is still live, so that it needs a new workflow run. */
  shouldContinueAsNew = false;
  readonly #sessionId: string;
  #hasPendingChange = false;
  #setupState: "pending" | "running" | "finished" = "pending";

  constructor(sessionId: string) {
    this.#sessionId = sessionId;
    setHandler(defineSignal(SESSION_CHANGED_SIGNAL), () => {
      this.#hasPendingChange = true;
    });
  }

  /** Waits for `setup`, and then makes `watchChanges` read the session again. */
  async trackSetup(setup: Promise<void>): Promise<void> {
    this.#setupState = "running";
    await setup;
    this.#setupState = "finished";
    this.#hasPendingChange = true;
  }

  /**
   * Reads the session and yields its epoch: immediately, and then after each signal, at the end of setup and at the
   * session's deadline. Returns when the session has terminated or needs a new workflow run.
   */
  async *watchChanges(): AsyncGenerator<EpochInput> {
    const sessionId = this.#sessionId;
    let initialEpoch: number | undefined;
    for (;;) {
      this.#hasPendingChange = false;
      const setupState = this.#setupState;
      const { phase, round: epoch, endsInMs } = await storeActivities.reviewSession({ sessionId });
      if (phase === "terminated") return;
      initialEpoch ??= epoch;
      // An activity was failed or cancelled through Temporal, so no step recorded an outcome.
      const wasSetupInterrupted = setupState === "finished" && phase === "initializing";
      const isHistoryTooLong = setupState !== "running" && workflowInfo().continueAsNewSuggested;
      this.shouldContinueAsNew = epoch !== initialEpoch || wasSetupInterrupted || isHistoryTooLong;
      if (this.shouldContinueAsNew) return;
      yield { sessionId, round: epoch };
      await condition(() => this.#hasPendingChange, endsInMs, { summary: "wait for the session's deadline" });
    }
  }
}
