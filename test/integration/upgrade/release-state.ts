/** The live sessions and objects that the released version leaves for the checkout. */
import { AgentClient } from "../../support/agent-client.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import { createGate } from "../../support/gates.ts";
import type { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

export const SECRET_VALUE = "made-up-vault-secret";

/** A cached step that writes a different value to `/build-id` each time it runs. */
const RANDOM_CACHED_STEP = { command: "cat /proc/sys/kernel/random/uuid >/build-id", cache: true };

/** A request whose cached stage differs from that of the pool's environment. */
export const CACHED_REQUEST = buildSessionRequest([RANDOM_CACHED_STEP], { env: { STAGE: "not pooled" } });

/** Builds a command that appends `label` to the host file `filename`, so that a test can count its executions. */
export const buildRecordCommand = (filename: string, label: string) => `echo ${label} >>/host/${filename}`;

/** Builds a request for a session that mounts `berth.hostDir` and runs `setupCommands`. */
export const buildMountedRequest = (berth: Installation, setupCommands: (string | object)[], config: object = {}) =>
  buildSessionRequest(setupCommands, config, { resources: [berth.hostMount] });

/** Creates a session whose first step blocks until `open` is called. Both steps are recorded in the host file `name`. */
export async function createMidStepSession(berth: Installation, name: string) {
  const { waitCommand, open } = createGate(berth, `${name}.open`);
  const blockingStep = `${buildRecordCommand(name, "first")}; echo before; ${waitCommand}; echo after`;
  const session = await berth.createSession(
    buildMountedRequest(berth, [blockingStep, buildRecordCommand(name, "second")]),
  );
  await waitUntil(`step setup-0 of ${name} has printed output`, () => berth.getStepLog(session, "setup-0"));
  return { session, open };
}

/** Creates a ready session with a service, an exported variable, a credential and a network policy. */
function createReadySession(berth: Installation, credential: { id: string }) {
  const steps = [
    `${buildRecordCommand("ready", "step")}; echo EXPORTED=by-release >>"$BERTH_ENV"`,
    { command: `${buildRecordCommand("service", "started")}; exec sleep 7200`, background: true },
  ];
  const networking = { type: "limited", allowed_hosts: ["allowed.lab.test"] };
  return berth.createReadySession(buildMountedRequest(berth, steps, { networking, ...buildCredentialEnv(credential) }));
}

/** Starts a process that prints a line, blocks until `open` is called, prints another line, and then sleeps. */
async function startBlockedProcess(berth: Installation, agent: AgentClient) {
  const { waitCommand, open } = createGate(berth, "process.open");
  const id = await agent.startProcess(
    `${buildRecordCommand("process", "started")}; echo before; ${waitCommand}; echo after; exec sleep 3600`,
  );
  const { cursor } = await agent.waitForOutput(id, "before");
  return { id, cursor, open };
}

/** Creates a session whose second step fails until `fixFailure` is called. */
async function createFailedSession(berth: Installation) {
  const { open: fixFailure } = createGate(berth, "failed.fixed");
  const session = await berth.createSessionAndWait(
    buildMountedRequest(berth, [
      buildRecordCommand("failed", "first"),
      `${buildRecordCommand("failed", "second")}; [ -e /host/failed.fixed ]`,
      buildRecordCommand("failed", "third"),
    ]),
  );
  return { session, fixFailure };
}

async function createPool(berth: Installation) {
  const config = { setup_commands: [RANDOM_CACHED_STEP], pool: { size: 1 } };
  const environment = await berth.call("POST", "environments", { name: "pooled", config });
  const poolPath = `environments/${environment.id}/pool`;
  await waitUntil("the pool has a sandbox", async () => (await berth.call("GET", poolPath)).ready === 1);
  const [sandbox] = berth.query<{ container_id: string }>("select container_id from sandboxes where purpose = 'spare'");
  return { environmentId: environment.id, containerId: sandbox?.container_id };
}

export type ReleaseState = Awaited<ReturnType<typeof createReleaseState>>;

/** Creates the state through `berth`, whose API and worker must be those of the release. */
export async function createReleaseState(berth: Installation) {
  const credential = await storeCredential(berth, SECRET_VALUE);
  const [readySession, failed, midStep, cachedSession, pool] = await Promise.all([
    createReadySession(berth, credential),
    createFailedSession(berth),
    createMidStepSession(berth, "mid-step"),
    berth.createReadySession(CACHED_REQUEST),
    createPool(berth),
  ]);
  const agent = new AgentClient(berth, readySession.id);
  return {
    credential,
    readySession,
    failed,
    midStep,
    pool,
    cachedBuildId: await berth.runShell(cachedSession, "cat /build-id"),
    process: await startBlockedProcess(berth, agent),
    token: (await agent.withToken()).apiKey,
  };
}
