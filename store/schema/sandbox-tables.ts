/** The tables of hosts, their workers, their sandboxes, and the processes that run in those. */

import type { Generated } from "kysely";
import type { HostCapability } from "../../core/config/capabilities.ts";
import type { SandboxLossCode } from "../../core/errors.ts";
import type { ImageInfo } from "../../core/exec/context.ts";
import type { Networking } from "../../core/network/policy.ts";
import type { HostState } from "../../core/schemas/responses/hosts.ts";
import type { ProcessState } from "../../core/schemas/responses/processes.ts";
import type { ExitStatus } from "../../core/session/failure-diagnosis.ts";
import type { SessionPurpose } from "../../core/session/phases.ts";
import type { Json } from "../../core/stored/format.ts";
import type { ProcessDetails, RunId } from "../../core/stored/sandbox.ts";
import type { Encrypted } from "./encrypted-field.ts";

interface HostsTable {
  id: string;
  name: string;
  state: Generated<HostState>;
  capacity: number;
  /** The host's capabilities. */
  offers: Json<HostCapability[]>;
  last_seen_at: number;
}

interface WorkersTable {
  id: string;
  host_id: string;
  url: string;
  token: Encrypted<string>;
  last_seen_at: number;
}

interface SandboxesTable {
  id: string;
  session_id: string;
  host_id: string;
  ended: 0 | 1;
  image: Encrypted<ImageInfo> | null;
  image_digest: string | null;
  container_id: string | null;
  /** The container's start time as its provider reports it. A different value means that it was restarted. */
  started_at: string | null;
  /** The container's init process. */
  pid: number | null;
  loss: SandboxLossCode | null;
  /**
   * Whether one of the caller's commands has been assigned a run ID. Until then, the session can move to another host.
   */
  has_commands: 0 | 1;
  /** Whether an agent may have run in the sandbox. If so, the setup network policy is never applied again. */
  was_ready: 0 | 1;
  /** Whether the sandbox came from a pool. */
  warm: 0 | 1;
  purpose: SessionPurpose;
  /** The image of the cached stage from which the container starts, in place of the session's image. */
  stage_image: string | null;
  /** The hosts that the image's package managers are configured to use. Null if no policy of the session needs them. */
  registries: Json<string[]> | null;
  /** The policy that the gateway must enforce now. */
  network: Json<Networking>;
  network_generation: number;
  created_at: number;
}

interface ProcessesTable {
  session_id: string;
  id: string;
  sandbox_id: string;
  /** The process's run ID. */
  ticket: Json<RunId>;
  details: Encrypted<ProcessDetails>;
  output_limit: number;
  idempotency_key: string | null;
  request_hash: string | null;
  state: ProcessState;
  exit: Json<ExitStatus> | null;
  released: 0 | 1;
  created_at: number;
  ended_at: number | null;
}

export interface SandboxTables {
  hosts: HostsTable;
  workers: WorkersTable;
  sandboxes: SandboxesTable;
  processes: ProcessesTable;
}
