/** Passes a unique secret (a canary) through each confidential input, makes sessions fail, and searches for leaks. */
import { randomBytes } from "node:crypto";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { uploadScriptArtifact } from "../../support/artifacts.ts";
import { buildCredentialEnv, storeCredential } from "../../support/credentials.ts";
import { Daemon } from "../../support/daemon.ts";
import { runDocker } from "../../support/docker.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { startMockRegistry } from "../../support/mock-servers.ts";
import { buildInlineFile, buildSessionRequest } from "../../support/session-requests.ts";
import { TemporalServer } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";
import { containsEncodedValue, readPersistentLocations, readProcessLists } from "./leak-search.ts";

const PRIVATE_REPOSITORY_URL = "http://git.lab.test/private.git";

/** The positive control: a public value that reaches every location, to show that the search can find a canary there. */
const CONTROL_VALUE = `control${randomBytes(12).toString("hex")}`;

const canariesByInput = new Map([["git token", LAB.gitToken]]);

/** Returns the canary for `inputName`, and generates it on first use. */
const getCanary = (inputName: string) =>
  canariesByInput.getOrInsertComputed(inputName, () => `canary${randomBytes(12).toString("hex")}`);

let temporal: TemporalServer;
let berth: Installation;
/** A user whose response bodies and headers are appended to `recordedResponses`. */
let user: Installation;
let registry: Awaited<ReturnType<typeof startMockRegistry>>;
let dockerEvents: Daemon;
const recordedResponses: unknown[] = [];

async function createRecordingUser(): Promise<Installation> {
  const client = await withNewApiKey(berth, { owner: "ann" });
  canariesByInput.set("user API key", client.apiKey).set("operator API key", berth.apiKey);
  canariesByInput.set("encryption key", berth.env.BERTH_ENCRYPTION_KEYS ?? "");
  client.request = async (...args) => {
    const response = await berth.request.apply(client, args);
    recordedResponses.push(response.body, [...response.headers]);
    return response;
  };
  return client;
}

async function sendInvalidRequests(): Promise<ApiResponse[]> {
  const canary = getCanary("rejected request");
  const auth = { type: "environment_variable", secret_name: "A", secret_value: `${canary}\0` };
  const { vaultId } = await storeCredential(user, canary);
  return Promise.all([
    user.request("POST", "sessions", `{"config": {"env": {"A": ${canary}}}}`),
    user.request("POST", "sessions", { config: { env: { A: [canary] } } }),
    user.request("POST", "sessions", {
      config: {},
      resources: [{ type: "git", url: `http://me:${canary}@git.lab.test/` }],
    }),
    user.request("POST", `vaults/${vaultId}/credentials`, { auth }),
    user.request("GET", "sessions", undefined, { "x-api-key": canary }),
    user.request("GET", `sessions/${CONTROL_VALUE}`),
  ]);
}

/** Creates an environment that has a canary in each confidential field, and returns its ID. */
async function createEnvironmentWithCanaries(): Promise<string> {
  const credential = await storeCredential(user, getCanary("initial credential value"));
  const auth = { type: "environment_variable", secret_value: getCanary("updated credential value") };
  await user.call("POST", credential.path, { auth });
  await user.call("GET", `vaults/${credential.vaultId}/credentials`);
  const gitCredential = await storeCredential(user, LAB.gitToken);
  const file = await user.uploadFile(getCanary("uploaded file"));
  const artifact = await uploadScriptArtifact(user, getCanary("artifact"));
  const config = {
    env: { BASE: getCanary("environment env") },
    ...buildCredentialEnv(credential),
    resources: [
      { type: "git", url: PRIVATE_REPOSITORY_URL, authorization_token: LAB.gitToken },
      { type: "git", url: PRIVATE_REPOSITORY_URL, credential_id: gitCredential.id, mount_path: "/second-clone" },
      { type: "file", file_id: file.id },
      { type: "artifact", artifact_id: artifact.id, mount_path: "/artifact" },
      buildInlineFile("/inline", getCanary("inline file")),
    ],
  };
  return (await user.call("POST", "environments", { name: "canaries", config })).id;
}

/** Returns a function that builds a session request whose last step prints its secrets and then runs `command`. */
async function createRequestBuilder() {
  const environment_id = await createEnvironmentWithCanaries();
  const stepCredential = await storeCredential(user, getCanary("step credential"));
  return (command: string, stepFields: object = {}, requestFields: object = {}) => ({
    environment_id,
    config: { env: { OVERLAY: getCanary("session env") } },
    post_create_command: {
      command: `: ${getCanary("command")}\nenv; echo $TOKEN | base64; set -x; : $STEP; ${command}`,
      env: { OWN: getCanary("step env") },
      ...buildCredentialEnv(stepCredential, "STEP"),
      ...stepFields,
    },
    ...requestFields,
  });
}
type RequestBuilder = Awaited<ReturnType<typeof createRequestBuilder>>;

async function createPrivateImageConfig(repository: string, password: string) {
  const { id } = await storeCredential(user, `puller:${password}`);
  return { image: `${registry.host}/${repository}`, image_credential_id: id };
}

async function createFailedSessions(buildRequest: RequestBuilder): Promise<Session[]> {
  const invalidToken = getCanary("invalid git token");
  const requests = [
    buildRequest("exit 7", {}, { title: CONTROL_VALUE }),
    buildRequest("sleep 600", { timeout_seconds: 1 }),
    buildRequest("exit 1", { background: true, ready_check: { command: `: ${getCanary("ready check")}; false` } }),
    buildRequest("echo $TOKEN >>$BERTH_ENV"),
    { config: {}, resources: [{ type: "git", url: PRIVATE_REPOSITORY_URL, authorization_token: invalidToken }] },
    { config: await createPrivateImageConfig("unauthorized", getCanary("invalid registry password")) },
    buildSessionRequest(
      [{ name: CONTROL_VALUE, command: "false" }],
      await createPrivateImageConfig(CONTROL_VALUE, getCanary("registry password")),
    ),
  ];
  return Promise.all(requests.map((request) => user.createSessionAndWait(request)));
}

/** Reads the process lists while a session's last step is running, and then kills that session's container. */
async function createUncertainSession(buildRequest: RequestBuilder) {
  const { waitCommand } = createGate(berth, "never-opened");
  const command = `echo started >/host/started; sh -c '${waitCommand}' ${CONTROL_VALUE}`;
  const session = await user.createSession(buildRequest(command, {}, { resources: [berth.hostMount] }));
  await waitUntil("the last step has started", () => berth.readHostLines("started").length > 0);
  const [containerId = ""] = await berth.listContainers(session);
  await runDocker(["exec", containerId, "true", CONTROL_VALUE]);
  const processLists = await readProcessLists(berth);
  await runDocker(["kill", containerId]);
  return { uncertainSession: await user.waitForPhase(session, "uncertain"), processLists };
}

/** Sends canaries to the process and file routes, and returns the response to an exec request in each session. */
async function callAgentRoutes(failedSessionId: string, uncertainSessionId: string): Promise<ApiResponse[]> {
  const processRequest = {
    command: "cat >/dev/null; echo $TOKEN $PROCESS",
    stdin: getCanary("stdin"),
    env: { A: getCanary("process env") },
    ...buildCredentialEnv(await storeCredential(user, getCanary("process credential")), "PROCESS"),
  };
  const execResponses = await Promise.all(
    [failedSessionId, uncertainSessionId].map((id) => user.request("POST", `sessions/${id}/exec`, processRequest)),
  );
  const sessionPath = `sessions/${failedSessionId}`;
  const { id: processId } = await user.call("POST", `${sessionPath}/processes`, processRequest);
  await user.call("POST", `${sessionPath}/processes/${processId}/wait`);
  await user.call("PUT", `${sessionPath}/files?path=written`, getCanary("written file"));
  canariesByInput.set("session token", (await berth.call("POST", `${sessionPath}/tokens`)).token);
  return execResponses;
}

/** Adds the responses of the read-only routes to `recordedResponses`. */
async function callReadRoutes(sessions: Session[]): Promise<void> {
  for (const session of sessions)
    await Promise.all([user.listEvents(session), ...session.steps.map(({ id }) => user.getStepLog(session, id))]);
  await Promise.all(["environments", "sessions", "files", "vaults"].map((path) => user.call("GET", path)));
  recordedResponses.push(await berth.call("GET", "keys"));
}

let invalidRequestResponses: ApiResponse[];
let failedSessions: Session[];
let execResponses: ApiResponse[];
let contentsByLocation: Record<string, string>;

beforeAll(async () => {
  [temporal, registry] = await Promise.all([
    TemporalServer.create(),
    startMockRegistry(`puller:${getCanary("registry password")}`),
  ]);
  berth = await Installation.create({ TEMPORAL_ADDRESS: temporal.address, BERTH_LOG_LEVEL: "debug" });
  dockerEvents = new Daemon(["docker", "events", "--format", "{{json .}}"], {}, () => true);
  await Promise.all([dockerEvents, berth.api, berth.worker].map((daemon) => daemon.start()));
  user = await createRecordingUser();

  invalidRequestResponses = await sendInvalidRequests();
  const buildRequest = await createRequestBuilder();
  failedSessions = await createFailedSessions(buildRequest);
  const { uncertainSession, processLists } = await createUncertainSession(buildRequest);
  execResponses = await callAgentRoutes(failedSessions[0]?.id ?? "", uncertainSession.id);
  await callReadRoutes([...failedSessions, uncertainSession]);
  contentsByLocation = {
    ...(await readPersistentLocations(berth, temporal)),
    "process lists": processLists,
    "API responses": JSON.stringify(recordedResponses),
    "Docker events": dockerEvents.output,
  };
}, 240_000);

afterAll(async () => {
  await Promise.all([dockerEvents.stop(), berth.destroy()]);
  await Promise.all([temporal.destroy(), registry.stop()]);
});

test("leaks no secret from any input to any location", () => {
  const leaks = Object.entries(contentsByLocation).flatMap(([location, content]) =>
    [...canariesByInput]
      .filter(([, canary]) => containsEncodedValue(content, canary))
      .map(([inputName]) => ({ inputName, location })),
  );
  expect(leaks).toEqual([]);
});

describe("the leak search", () => {
  test("finds the control value in every location", () => {
    const locationsWithoutControl = Object.entries(contentsByLocation)
      .filter(([, content]) => !containsEncodedValue(content, CONTROL_VALUE))
      .map(([location]) => location);
    expect(locationsWithoutControl).toEqual([]);
  });

  test("covers rejected requests", () => {
    expect(invalidRequestResponses.map(({ status }) => status)).toEqual([400, 400, 400, 400, 401, 404]);
  });

  test("covers each kind of setup failure", () => {
    expect(failedSessions.map(({ error }) => error?.code)).toEqual([
      "command_failed",
      "timed_out",
      "service_exited",
      "invalid_export",
      "command_failed",
      "image_unavailable",
      "command_failed",
    ]);
  });

  test("covers a completed and a rejected exec request", () => {
    expect(execResponses).toMatchObject([{ body: { stdout: "*** ***\n" } }, { status: 409 }]);
  });
});
