import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { Daemon } from "../../support/daemon.ts";
import { runDocker } from "../../support/docker.ts";
import type { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import type { EnvOverrides } from "../../support/processes.ts";
import { waitUntil } from "../../support/wait.ts";

/** The time within which Berth must detect a lost sandbox or an exited service. */
export const DETECTION_TIMEOUT_MS = 5000;

/** Declares tests that create a `DedicatedEngine`, which only the isolated lab supports. */
export const describeWithIsolatedEngine = LAB.isIsolated ? describe : describe.skip;

/** Builds a request for a busybox session that mounts the installation's `hostDir` at `/host`. */
export function buildBusyboxRequest(berth: Installation, setupCommands: (string | object)[], config: object = {}) {
  return {
    config: { image: LAB.busyboxImage, setup_commands: setupCommands, ...config },
    resources: [berth.hostMount],
  };
}

/** Shell commands that count their starts in the host directory, and can block until the test calls `open`. */
export class CommandGate {
  static #nextId = 0;
  readonly #name = `gate-${CommandGate.#nextId++}`;
  readonly #berth: Installation;
  /** Records a start, without blocking. */
  readonly recordStartCommand = `echo started >>/host/${this.#name}`;
  /** Succeeds if the gate is open. */
  readonly isOpenCommand = `[ -e /host/${this.#name}.open ]`;
  /** Records a start, and blocks until the gate is open. */
  readonly command = `${this.recordStartCommand}; until ${this.isOpenCommand}; do sleep 0.1; done`;

  constructor(berth: Installation) {
    this.#berth = berth;
  }

  get startCount(): number {
    return this.#berth.readHostLines(this.#name).length;
  }

  async waitForStarts(minCount = 1): Promise<void> {
    await waitUntil(`the command has started ${minCount} times`, () => this.startCount >= minCount);
  }

  open(): void {
    writeFileSync(join(this.#berth.hostDir, `${this.#name}.open`), "");
  }
}

/** Creates a session, and waits until its first setup command has started. That command blocks on the returned gate. */
export async function createSessionInMidStep(
  berth: Installation,
  stepOptions: object = {},
  ...laterCommands: (string | object)[]
) {
  const gate = new CommandGate(berth);
  const request = buildBusyboxRequest(berth, [{ command: gate.command, ...stepOptions }, ...laterCommands]);
  const created = await berth.createSession(request);
  await gate.waitForStarts();
  return { gate, session: await berth.getSession(created) };
}

export const getContainerId = (session: Session) => session.sandbox?.id ?? "";

export async function listEventsByType(berth: Installation, session: Session, type: string) {
  return (await berth.listEvents(session)).filter((event) => event.type === type);
}

/** Sends a resolve action, and waits until the setup that it resumes has ended. */
export function requestResolve(berth: Installation, { id }: Session, action: string, extraFields: object = {}) {
  return berth.request("POST", `sessions/${id}/resolve?wait=60`, { action, ...extraFields });
}

/** Builds the expected 409 response, for `toMatchObject`. */
export const buildConflictResponse = (errorCode: string) => ({
  status: 409,
  body: { error: { details: { error_code: errorCode } } },
});

export async function waitForContainerRemoval(berth: Installation, session: Session, env?: EnvOverrides) {
  const isRemoved = async () => (await berth.listContainers(session, env)).length === 0;
  await waitUntil(`the containers of ${session.id} are removed`, isRemoved);
}

/**
 * Waits until the session's sandbox row has the loss code `code`. A container stops before it is restarted or removed,
 * so Berth can record `sandbox_stopped` first.
 */
export async function waitForSandboxLoss(berth: Installation, { id }: Session, code: string): Promise<void> {
  const statement = "select 1 from sandboxes where session_id = ? and loss = ?";
  await waitUntil(`the sandbox of ${id} has the loss code ${code}`, () => berth.query(statement, id, code).length > 0);
}

/** Returns true if the container has a network interface other than loopback. */
export async function hasNetwork(containerId: string, env?: EnvOverrides): Promise<boolean> {
  return (await runDocker(["exec", containerId, "cat", "/proc/net/dev"], env)).includes("eth0");
}

/**
 * Sends SIGSTOP to a worker while holding SQLite's write lock. A worker that was suspended during a write would block
 * every other process.
 */
export async function suspendWorker(berth: Installation, worker: Daemon): Promise<void> {
  using database = new DatabaseSync(join(berth.dataDir, "berth.db"), { timeout: 5000 });
  database.exec("begin immediate");
  worker.sendSignal("SIGSTOP");
  const isStopped = () => !/^State:\s+[^T\s]/m.test(readFileSync(`/proc/${worker.pid}/status`, "utf8"));
  if (process.platform === "linux") await waitUntil("the worker is suspended", isStopped);
}
