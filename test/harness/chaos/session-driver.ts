import type { SessionFailureCode } from "../../../core/errors.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { hasSetupEnded } from "../../../core/session/phases.ts";
import { type ApiResponse, requireOkBody } from "../../support/api-client.ts";
import { LAB } from "../../support/lab.ts";
import { sleep } from "../../support/wait.ts";
import type { SeededRandom } from "./random.ts";
import { findReadinessViolation } from "./readiness.ts";
import type { Violation } from "./report.ts";
import {
  buildScenarioRequest,
  type CommandRecord,
  generateScenario,
  parseCommandRecord,
  type Scenario,
} from "./scenarios.ts";
import type { TestEnvironment } from "./test-environment.ts";

/** An action is repeated here to increase its probability. */
const RESOLVE_ACTIONS = ["retry", "retry", "retry", "retry", "skip", "skip", "recreate", "fail"] as const;
const REQUEST_RETRY_DELAY_MS = 100;

/** An API client that creates one session, resolves its failures, checks it when it is ready, and deletes it. */
export class SessionDriver {
  readonly environment: TestEnvironment;
  /** The session's title and idempotency key, and the name of its file in the host directory. */
  readonly label: string;
  readonly scenario: Scenario;
  readonly violations: Violation[] = [];
  /** The failure codes that the faults injected into this session's sandbox may cause. */
  readonly allowedFailureCodes = new Set<SessionFailureCode>();
  /** The number of faults that targeted only this session. */
  targetedFaultCount = 0;
  /** The session's ID. Empty until the create request has returned. */
  id = "";
  isDeleted = false;
  readonly #random: SeededRandom;
  readonly #signal: AbortSignal;

  constructor(environment: TestEnvironment, label: string, random: SeededRandom, signal: AbortSignal) {
    this.environment = environment;
    this.label = label;
    this.#random = random;
    this.#signal = signal;
    this.scenario = generateScenario(random);
  }

  readCommandRecords(): CommandRecord[] {
    return this.environment.berth.readHostLines(this.label).map(parseCommandRecord);
  }

  allowFailureCodes(codes: readonly SessionFailureCode[]): void {
    for (const code of codes) this.allowedFailureCodes.add(code);
  }

  async runSession(): Promise<void> {
    const { berth, imageWithVolume } = this.environment;
    // A stage cannot be cached on an image that declares a volume.
    const image = this.scenario.stageLines.length > 0 ? LAB.busyboxImage : imageWithVolume;
    const request = buildScenarioRequest(this.label, this.scenario, image, berth.hostMount);
    this.id = (await this.#requestOrThrow("POST", "sessions", request, { "idempotency-key": this.label })).id;
    for (let isDone = false; !isDone && !this.isDeleted;) {
      const session = await this.#getSession(5);
      if (!hasSetupEnded(session.phase)) continue;
      if (session.phase === "terminated") break;
      isDone = await (session.phase === "ready" ? this.#checkReadySession(session) : this.#resolveFailure(session));
    }
    await this.deleteSession();
  }

  async deleteSession(): Promise<void> {
    this.isDeleted = true;
    await this.#requestOrThrow("DELETE", `sessions/${this.id}`);
  }

  #getSession(waitSeconds = 0): Promise<Session> {
    return this.#requestOrThrow("GET", `sessions/${this.id}?wait=${waitSeconds}`);
  }

  /**
   * Checks a ready session immediately and again after a delay, during which faults can hit it. Returns false if the
   * session has left the `ready` phase.
   */
  async #checkReadySession(session: Session): Promise<boolean> {
    const isStillReady = async () => {
      const current = await this.#getSession();
      return current.phase === "ready" && current.ready_at === session.ready_at;
    };
    for (const delayMs of [0, this.#random.nextInt(1000)]) {
      await sleep(delayMs);
      const message = await findReadinessViolation(this, session, isStillReady);
      if (!message) continue;
      this.violations.push({ kind: "falseReady", message });
      return true;
    }
    return isStillReady();
  }

  /** Resolves a failed or uncertain session with a random action. Returns true if the action is `fail`. */
  async #resolveFailure({ error, steps }: Session): Promise<boolean> {
    await sleep(this.#random.nextInt(500));
    const step = steps.find(({ id }) => id === error?.step_id);
    const sendAction = (action: string) =>
      this.#requestWithRetry("POST", `sessions/${this.id}/resolve`, {
        action,
        step_id: step?.id,
        attempt: step?.attempt,
      });
    const action = this.#random.pickItem(RESOLVE_ACTIONS);
    const { body } = await sendAction(action);
    if (body.error?.details?.error_code === "cannot_resolve") await sendAction("recreate");
    return action === "fail";
  }

  async #requestOrThrow(method: string, path: string, body?: object, headers = {}): Promise<Session> {
    return requireOkBody(await this.#requestWithRetry(method, path, body, headers), `${method} ${path}`);
  }

  /** Retries the request after a connection error or a 503, until the driver's signal is aborted. */
  async #requestWithRetry(method: string, path: string, body?: object, headers = {}): Promise<ApiResponse> {
    for (; ; await sleep(REQUEST_RETRY_DELAY_MS)) {
      this.#signal.throwIfAborted();
      const response = await this.environment.berth.request(method, path, body, headers).catch(() => undefined);
      if (response && response.status !== 503) return response;
    }
  }
}
