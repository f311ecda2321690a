/** The tables of sessions and their steps. */

import type { Ownership } from "../../core/auth/access-control.ts";
import type { HostCapability } from "../../core/config/capabilities.ts";
import type { NetworkDenial, Networking } from "../../core/network/policy.ts";
import type { OperationInputs, OperationName, ResolvedSpec } from "../../core/plan/spec.ts";
import type { SessionLifetime } from "../../core/session/lifetime.ts";
import type { StepKind, StepState, TerminationReason } from "../../core/session/phases.ts";
import type { Metadata } from "../../core/stored/common.ts";
import type { sessionEventFormat } from "../../core/stored/events.ts";
import type { Json, StoredValue } from "../../core/stored/format.ts";
import type { OpenAIAgentInfo, OpenAIEnvironmentInfo } from "../../core/stored/openai.ts";
import type { RunId } from "../../core/stored/sandbox.ts";
import type {
  agentReferenceFormat,
  cacheReportFormat,
  StoredResource,
  sessionErrorFormat,
} from "../../core/stored/session.ts";
import type { Encrypted } from "./encrypted-field.ts";

interface SessionsTable extends SessionLifetime, Ownership {
  id: string;
  /** The API key that created the session. For other kinds of session, the name of the quota that it counts against. */
  key_id: string;
  environment_id: string | null;
  agent: Json<StoredValue<typeof agentReferenceFormat>>;
  title: string | null;
  metadata: Json<Metadata>;
  idempotency_key: string | null;
  request_hash: string | null;
  /** The policy that applies once the session is ready. A caller can change it. */
  networking: Json<Networking>;
  /** The capability that the session's host must have. */
  need: HostCapability;
  /** For the short-lived session in which an artifact runs: the session that requested the run. */
  parent_id: string | null;
  cache: Json<StoredValue<typeof cacheReportFormat>> | null;
  /** The deduplication key of a build or a pooled sandbox. It is unique, and cleared when the session fails or ends. */
  claim: string | null;
  /** The host of its sandbox. A build or a pooled sandbox is assigned a host at creation and never moves. */
  host_id: string | null;
  pool_key: string | null;
  /** The build that the current epoch is waiting for. */
  build_id: string | null;
  archived_at: number | null;
  /** The epoch: a fencing token that is incremented each time setup restarts. */
  round: number;
  /** Incremented by every write to the session, its steps, its events or its logs. */
  revision: number;
  /** The workflow outbox: the revision of which the workflow must be notified, or null once it has been. */
  wake_at: number | null;
  error: Json<StoredValue<typeof sessionErrorFormat>> | null;
  queued_reason: string | null;
  termination_reason: TerminationReason | null;
  sandbox_id: string | null;
  created_at: number;
  updated_at: number;
  ready_at: number | null;
  ended_at: number | null;
}

/** Separate from `sessions`, whose rows are rewritten at every step. */
interface SpecsTable {
  session_id: string;
  spec: Encrypted<ResolvedSpec>;
  resources: Json<StoredResource[]>;
}

interface StepsTable {
  session_id: string;
  id: string;
  position: number;
  kind: StepKind;
  name: string;
  operation: OperationName;
  stage_key: string | null;
  state: StepState;
  exit_code: number | null;
  attempt: number;
  /** The number of the step's first attempt in the current epoch. */
  first_attempt: number;
  /** The run ID of the current attempt's command. */
  ticket: Json<RunId> | null;
  /** The number of bytes of the current attempt's output that have been copied to the log. */
  log_offset: number;
  started_at: number | null;
  ended_at: number | null;
}

/** Separate from `steps`, whose rows are rewritten often, because an input can contain a whole file. */
interface StepInputsTable {
  session_id: string;
  step_id: string;
  input: Encrypted<OperationInputs[OperationName]>;
}

/** One chunk of a step's log. */
interface LogsTable {
  session_id: string;
  step_id: string;
  /** The byte offsets of the chunk in the step's log, counted across all attempts. */
  starts_at: number;
  ends_at: number;
  attempt: number;
  bytes: Uint8Array;
}

interface EventsTable {
  session_id: string;
  sequence: number;
  type: string;
  body: Json<StoredValue<typeof sessionEventFormat>>;
  created_at: number;
}

/** One row for each distinct network denial of a session. */
interface DenialsTable {
  session_id: string;
  host: string;
  /** 0 for a DNS lookup. */
  port: number;
  reason: NetworkDenial["reason"];
  last_at: number;
  /** The time of the latest occurrence that emitted an event. */
  reported_at: number;
  /** The number of events emitted. */
  events: number;
}

interface OpenAISessionsTable {
  session_id: string;
  environment: Json<OpenAIEnvironmentInfo>;
  agent: Json<OpenAIAgentInfo> | null;
  /** Identifies the request that attached the agent, if it had an Idempotency-Key. */
  attach_hash: string | null;
}

export interface SessionTables {
  sessions: SessionsTable;
  specs: SpecsTable;
  steps: StepsTable;
  step_inputs: StepInputsTable;
  logs: LogsTable;
  events: EventsTable;
  denials: DenialsTable;
  openai_sessions: OpenAISessionsTable;
  /** The files that a live session retains. */
  session_files: { session_id: string; file_id: string };
  /** An index of `sessions.metadata`, for list filters. */
  session_metadata: { session_id: string; key: string; value: string };
  /** The request on whose behalf each session's workflow is running. */
  causes: { session_id: string; request_id: string; traceparent: string | null };
}
