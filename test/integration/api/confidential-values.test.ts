import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runDocker } from "../../support/docker.ts";
import { createGate } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildInlineFile } from "../../support/session-requests.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";

/** The prefix of every confidential value in this file, except `LAB.gitToken`. */
const SECRET_PREFIX = "made-up-secret";

let berth: Installation;
let failedStepOutput: string;
let execOutput: string;
/** The text that must not contain a confidential value, by its source. */
let textBySource: Record<string, string>;

/** Returns the confidential values in `text`, including base64-encoded ones. */
function findSecrets(text) {
  const decodedParts = (text.match(/[A-Za-z0-9+/]{16,}/g) ?? []).map((encoded) => Buffer.from(encoded, "base64"));
  return [text, ...decodedParts].join("\n").match(new RegExp(`${SECRET_PREFIX}[\\w-]*|${LAB.gitToken}`, "g")) ?? [];
}

function readDataFiles() {
  const files = readdirSync(berth.dataDir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1")).join();
}

beforeAll(async () => {
  berth = await Installation.start({ BERTH_LOG_LEVEL: "debug" });
  const gate = createGate(berth, "gate");
  const file = await berth.uploadFile(`${SECRET_PREFIX}-upload`);
  const environment = await berth.call("POST", "environments", {
    name: "confidential",
    config: {
      env: { BASE: `${SECRET_PREFIX}-environment` },
      resources: [
        { type: "git", url: "http://git.lab.test/private.git", authorization_token: LAB.gitToken },
        buildInlineFile("/workspace/inline", `${SECRET_PREFIX}-inline`),
      ],
      setup_commands: [{ command: "env", env: { OWN: `${SECRET_PREFIX}-step` } }],
    },
  });
  const request = {
    environment_id: environment.id,
    config: { env: { OVERLAY: `${SECRET_PREFIX}-session` } },
    resources: [{ type: "file", file_id: file.id }, berth.hostMount],
    post_create_command: `: ${SECRET_PREFIX}-command; env; echo started > /host/started; ${gate.waitCommand}; false`,
  };
  const { body: session } = await berth.request("POST", "sessions", request, { "idempotency-key": "once" });
  await waitUntil("the last step is running", () => berth.readHostLines("started").length > 0);
  const [containerId] = await berth.listContainers(session);
  const processList = await runDocker(["top", containerId, "-eww", "-o", "pid,args"]);
  gate.open();
  failedStepOutput = (await berth.getSession(session, 100)).error?.output;
  const execFields = { stdin: `${SECRET_PREFIX}-stdin`, env: { A: `${SECRET_PREFIX}-exec` } };
  execOutput = (await berth.exec(session, "cat inline /mnt/session/uploads/* -; echo $A", execFields)).stdout;

  const invalidBodies = [
    `{"config": {"env": {"A": ${SECRET_PREFIX}}}}`,
    { config: { env: { A: `${SECRET_PREFIX}\0` }, image: `${SECRET_PREFIX} ` } },
  ];
  const responses = [
    environment,
    session,
    ...(await Promise.all(invalidBodies.map((body) => berth.request("POST", "sessions", body)))),
    ...(await Promise.all(["environments", "sessions", "files"].map((path) => berth.call("GET", path)))),
    await berth.listEvents(session),
  ];
  textBySource = {
    "API responses": JSON.stringify(responses),
    "the data directory": readDataFiles(),
    "the workflow history": await runTemporalCli(["workflow", "show", "--workflow-id", session.id, "--output", "json"]),
    "the container's metadata": await runDocker(["inspect", containerId]),
    "the process list": processList,
    "the logs": berth.api.output + berth.worker.output,
  };
});
afterAll(() => berth.destroy());

test("delivers confidential values to the sandbox", () => {
  expect(findSecrets(execOutput).join()).toMatch(/inline.*upload.*stdin.*exec/);
});

test("masks an env value in a failed step's output", () => {
  expect(failedStepOutput).toContain("OVERLAY=***");
});

test.each([
  "API responses",
  "the data directory",
  "the workflow history",
  "the container's metadata",
  "the process list",
  "the logs",
])("exposes no confidential value or API key in %s", (source) => {
  const text = textBySource[source];
  expect({ secrets: findSecrets(text), hasApiKey: text.includes(berth.apiKey) }).toEqual({
    secrets: [],
    hasApiKey: false,
  });
});
