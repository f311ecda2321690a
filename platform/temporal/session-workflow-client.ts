import { Client, Connection, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from "@temporalio/client";
import {
  getSharedTaskQueue,
  SESSION_CHANGED_SIGNAL,
  SESSION_WORKFLOW,
  type SessionInput,
} from "../../core/protocols/workflow.ts";
import type { Phase } from "../../core/session/phases.ts";
import type { Settings } from "../config/settings.ts";
import { buildTemporalConnectionOptions } from "./connection-options.ts";

const RPC_TIMEOUT_MS = 5000;
const CLOSED_STATUSES = ["COMPLETED", "FAILED", "CANCELLED", "TERMINATED", "TIMED_OUT"];

/** Starts, signals and inspects session workflows in Temporal. A workflow's ID is its session's ID. */
export class SessionWorkflowClient {
  readonly #connection: Connection;
  readonly #client: Client;
  readonly #settings: Settings;
  readonly #installationId: string;

  constructor(settings: Settings, installationId: string) {
    this.#settings = settings;
    this.#installationId = installationId;
    this.#connection = Connection.lazy({
      ...buildTemporalConnectionOptions(settings),
      // Disables the SDK's retries, since callers retry, and caps gRPC's reconnect backoff, which would reach two minutes.
      interceptors: [],
      channelArgs: { "grpc.initial_reconnect_backoff_ms": 200, "grpc.max_reconnect_backoff_ms": 1000 },
    });
    this.#client = new Client({ connection: this.#connection, namespace: settings.TEMPORAL_NAMESPACE });
  }

  /**
   * Signals a session's workflow to reread the session from the database. If the session is queued and has never had a
   * workflow, starts one instead.
   */
  async startOrSignal({ id, phase }: { id: string; phase: Phase }): Promise<void> {
    if (phase === "queued" && (await this.#startWorkflow(id))) return;
    await this.#ignoreNotFound(() => this.#client.workflow.getHandle(id).signal(SESSION_CHANGED_SIGNAL));
  }

  /** Lists running workflows. The list is eventually consistent: confirm a missing ID with `getWorkflowState`. */
  async listRunningWorkflowIds(): Promise<Set<string>> {
    const query = `TaskQueue = '${getSharedTaskQueue(this.#installationId)}' AND ExecutionStatus = 'Running'`;
    const workflowIds = new Set<string>();
    await this.#withDeadline(async () => {
      for await (const { workflowId } of this.#client.workflow.list({ query })) workflowIds.add(workflowId);
    });
    return workflowIds;
  }

  async getWorkflowState(sessionId: string): Promise<"running" | "closed" | "absent"> {
    const description = await this.#ignoreNotFound(() => this.#client.workflow.getHandle(sessionId).describe());
    if (!description) return "absent";
    return CLOSED_STATUSES.includes(description.status.name) ? "closed" : "running";
  }

  /** Rejects unless Temporal is reachable and the namespace exists. */
  async ping(): Promise<void> {
    const namespace = this.#settings.TEMPORAL_NAMESPACE;
    await this.#withDeadline(() => this.#connection.workflowService.describeNamespace({ namespace }));
  }

  /** Returns the workflow's page in the Temporal UI, or null if `BERTH_TEMPORAL_UI_URL` is not set. */
  getWorkflowUrl(sessionId: string): string | null {
    const { BERTH_TEMPORAL_UI_URL: uiUrl, TEMPORAL_NAMESPACE: namespace } = this.#settings;
    return uiUrl
      ? `${uiUrl.replace(/\/$/, "")}/namespaces/${encodeURIComponent(namespace)}/workflows/${sessionId}`
      : null;
  }

  /** Returns false if the session already has a workflow, running or closed. */
  async #startWorkflow(sessionId: string): Promise<boolean> {
    try {
      await this.#withDeadline(() =>
        this.#client.workflow.start<(input: SessionInput) => Promise<void>>(SESSION_WORKFLOW, {
          workflowId: sessionId,
          taskQueue: getSharedTaskQueue(this.#installationId),
          args: [{ sessionId }],
          workflowIdReusePolicy: "REJECT_DUPLICATE",
          workflowIdConflictPolicy: "FAIL",
          // Bounds the session's delay when a worker crashes during a workflow task.
          workflowTaskTimeout: "4 s",
        }),
      );
      return true;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
      throw error;
    }
  }

  async #ignoreNotFound<Result>(sendRpc: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await this.#withDeadline(sendRpc);
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      throw error;
    }
  }

  #withDeadline<Result>(sendRpc: () => Promise<Result>): Promise<Result> {
    return this.#connection.withDeadline(Date.now() + RPC_TIMEOUT_MS, sendRpc);
  }
}
