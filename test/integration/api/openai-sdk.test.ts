import OpenAI from "openai";
import {
  openAiEnvironmentFileSchema,
  openAiEnvironmentSchema,
  openAiFileSchema,
  openAiSessionSchema,
  openAiTemplateSchema,
} from "../../../api/openai/response-schemas.ts";
import { openAiErrorResponseSchema } from "../../../core/schemas/responses/errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { runDocExamples } from "../../support/doc-examples.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { waitUntil } from "../../support/wait.ts";
import { collectIds, matchSdkError } from "./sdk-helpers.ts";

/** The types of the events up to a successful setup, without the prefix `agent.session.`. */
const SETUP_EVENT_TYPES = ["created", "environment.pending", "environment.ready", "environment.connected", "idle"];

let berth: Installation;
let client: OpenAI;
let agents: OpenAI["beta"]["agents"];

const createClient = (apiKey) => new OpenAI({ baseURL: `${berth.url}/openai/v1`, apiKey });
const createTenantClient = async (tenant) =>
  createClient((await withNewApiKey(berth, { tenant, owner: "ann" })).apiKey);

beforeAll(async () => {
  berth = await Installation.start();
  client = createClient(berth.apiKey);
  agents = client.beta.agents;
});
afterAll(() => berth.destroy());

const buildEnvironment = (fields = {}) => ({ type: "openai_hosted", ...fields });
const buildInlineFile = (path, content = "") => ({ type: "inline", path, data: btoa(content) });
const createSession = (environmentFields = {}, extraFields = {}) =>
  agents.sessions.create({ environment: buildEnvironment(environmentFields), ...extraFields });

/** Creates a template through the native API, which has more fields, and returns its ID. */
const createNativeTemplate = async (config) =>
  (await berth.call("POST", "environments", { name: "native", config })).id;

const listEventTypes = (events) => events.map(({ type }) => type.replace("agent.session.", ""));
const getEnvironmentStatus = async (id) => (await agents.environments.retrieve(id)).status;
const waitUntilConnected = (id) =>
  waitUntil(`${id} is connected`, async () => (await getEnvironmentStatus(id)) === "connected");

test.concurrent("the examples in docs/openai.md print their documented output", async () => {
  const { actualOutput, expectedOutput } = await runDocExamples(berth, "docs/openai.md");
  expect(expectedOutput).toContain("rope");
  expect(actualOutput).toBe(expectedOutput);
});

/** Creates a session with one inline file, waits until its setup has read the file, and returns its `cache` field. */
async function getCacheResult(content, environment_template_id?) {
  const files = [buildInlineFile("/workspace/input", content)];
  const setup_commands = [{ command: "cp input output" }];
  const session = await createSession({ environment_template_id, files, setup_commands });
  await waitUntilConnected(session.id);
  expect(await berth.runShell(session, "cat output")).toBe(content);
  return (await berth.getSession(session)).cache;
}

const GIT_RESOURCE = { type: "git", url: "http://git.lab.test/public.git", mount_path: "/workspace/code" };

test.concurrent("a session's files are not cached", async () => {
  expect(await getCacheResult("content")).toBeNull();
});

test.concurrent("sessions with different files share their template's cached stage", async () => {
  const templateId = await createNativeTemplate({ resources: [GIT_RESOURCE] });
  await getCacheResult("first", templateId);
  expect(await getCacheResult("second", templateId)).toMatchObject({ status: "hit", cached_steps: 1 });
});

test.concurrent("a lost sandbox is reported as pending, with an error event on a stream that stays open", async () => {
  const { id } = await createSession();
  const events = [];
  for await (const event of await agents.sessions.events.stream(id)) {
    events.push(event);
    if (event.type === "agent.session.idle") await runDocker(["kill", ...(await berth.listContainers({ id }))]);
    if (event.type !== "error") continue;
    expect(await getEnvironmentStatus(id)).toBe("pending");
    expect(await agents.sessions.retrieve(id)).toMatchObject({ status: "idle", error: event.error.message });
    await agents.sessions.delete(id);
  }
  expect(listEventTypes(events)).toEqual([...SETUP_EVENT_TYPES, "environment.pending", "error", "environment.expired"]);
});

describe("a session that overrides its template", () => {
  let fileId: string;
  let session: OpenAI.Beta.AgentSession;

  beforeAll(async () => {
    fileId = (await client.files.create({ file: new File(["uploaded"], "a.txt"), purpose: "user_data" })).id;
    const template = await agents.environments.templates.create({
      env: { INHERITED: "template", OVERRIDDEN: "template" },
      packages: { python: ["lab-absent"], system: ["lab-hello"] },
      files: [buildInlineFile("/workspace/replaced")],
      setup_commands: [{ command: "exit 1" }],
      network: { access: "restricted", allowed_domains: ["web.lab.test", "other.test"] },
    });
    const environmentFields = {
      environment_template_id: template.id,
      container_size: "large",
      env: { OVERRIDDEN: "session" },
      packages: { python: [] },
      files: [{ type: "file_id", file_id: fileId, path: "/workspace/in/a.txt" }, buildInlineFile("/workspace/b", "12")],
      setup_commands: [{ command: 'echo "$INHERITED $OVERRIDDEN $(cat a.txt)" > ../output', cwd: "/workspace/in" }],
      network: { access: "restricted", allowed_domains: ["web.lab.test"] },
    };
    const { id } = await createSession(environmentFields, { agent: { model: "any-model", instructions: "Be brief." } });
    await agents.environments.templates.update(template.id, { packages: null });
    await waitUntilConnected(id);
    session = await agents.sessions.retrieve(id);
  });

  test.concurrent("reports the merged fields", () => {
    expect(openAiSessionSchema.parse(session)).toMatchObject({
      status: "idle",
      agent: { model: "any-model", instructions: "Be brief." },
      environment: {
        container_size: "large",
        packages: { system: ["lab-hello"], python: [], npm: [] },
        network: { access: "restricted", allowed_domains: ["web.lab.test"] },
        files: [
          { type: "file_id", file_id: fileId, path: "/workspace/in/a.txt", size_bytes: 8 },
          { type: "inline", path: "/workspace/b", size_bytes: 2 },
        ],
      },
    });
  });

  test.concurrent("runs its own setup commands with the merged env", async () => {
    expect(await berth.runShell(session, "cat output")).toBe("template session uploaded");
  });

  test.concurrent("has only its own files", async () => {
    expect(await berth.runShell(session, "ls")).toBe("b\nin\noutput");
  });

  test.concurrent("keeps the packages that a later template update removes", async () => {
    expect(await berth.runShell(session, "lab-hello")).toBe("hello from apt");
  });

  test.concurrent("can connect only to its allowed_domains", async () => {
    const command = "curl -fso /dev/null web.lab.test && echo allowed; curl -fs pip.lab.test || echo blocked";
    expect(await berth.runShell(session, command)).toBe("allowed\nblocked");
  });

  test.concurrent("has the memory limit of its container_size", async () => {
    const command = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes";
    expect(Number(await berth.runShell(session, command))).toBe(16 * 1024 ** 3);
  });
});

describe("a template", () => {
  const NATIVE_CONFIG = {
    image: LAB.busyboxImage,
    packages: { gem: ["rake"], npm: ["a"] },
    resources: [{ type: "git", url: "http://git.lab.test/public.git" }],
  };
  const RESET_FIELDS = { name: null, files: null, packages: null };
  const network = { access: "disabled" };

  async function createUpdatedTemplate() {
    const update = { packages: { python: ["b"] }, files: [buildInlineFile("/workspace/f", "abc")], network };
    return agents.environments.templates.update(await createNativeTemplate(NATIVE_CONFIG), update);
  }

  test("has the fields in an update replaced", async () => {
    expect(openAiTemplateSchema.parse(await createUpdatedTemplate())).toMatchObject({
      name: "native",
      packages: { python: ["b"], npm: [] },
      files: [{ type: "inline", path: "/workspace/f", size_bytes: 3 }],
      network,
    });
  });

  test("has the null fields in an update reset", async () => {
    const template = await agents.environments.templates.update((await createUpdatedTemplate()).id, RESET_FIELDS);
    expect(template).toMatchObject({ name: null, files: [], packages: { python: [] }, network });
  });

  test("keeps the fields that only the native API has when it is updated", async () => {
    const { id } = await createUpdatedTemplate();
    await agents.environments.templates.update(id, RESET_FIELDS);
    const { config } = await berth.call("GET", `environments/${id}`);
    expect(config).toMatchObject({ ...NATIVE_CONFIG, packages: { gem: ["rake"] } });
  });

  test("is not found after it is deleted", async () => {
    const { templates } = agents.environments;
    const { id } = await createUpdatedTemplate();
    expect(await templates.delete(id)).toEqual({ id, object: "agent.environment.template.deleted", deleted: true });
    const expectedError = { status: 404, message: `404 There is no template ${id}.` };
    await expect(templates.retrieve(id)).rejects.toMatchObject(expectedError);
  });

  test("is listed with pagination in both orders", async () => {
    const { templates } = (await createTenantClient("template-list")).beta.agents.environments;
    const ids = [];
    for (const name of ["a", "b", "c"]) ids.push((await templates.create({ name })).id);
    expect(await collectIds(templates.list({ limit: 2, order: "asc" }))).toEqual(ids);
    expect(await collectIds(templates.list({ limit: 1 }))).toEqual(ids.toReversed());
  });
});

// The nested blocks run in order, and each advances the same environment to its next state.
describe("an environment that is created without a session", () => {
  const CREATE_PARAMS = {
    environment: buildEnvironment({ files: [buildInlineFile("/workspace/a/z")] }),
    "Idempotency-Key": "create",
  };
  let id: string;
  let duplicateRequestId: string;
  let inlineFile: object;

  const getRemainingTtlSeconds = async () =>
    (Date.parse((await berth.getSession({ id })).expires_at) - Date.now()) / 1000;

  beforeAll(async () => {
    const createEnvironmentId = async () => (await agents.environments.create(CREATE_PARAMS)).id;
    [id, duplicateRequestId] = await Promise.all([createEnvironmentId(), createEnvironmentId()]);
    const { files } = agents.environments;
    inlineFile = await files.create(id, buildInlineFile("/workspace/a.txt", "abc"));
    await files.upload(id, { file: new File(["uploaded"], "u"), path: "/workspace/a/b/é & c" });
  });

  test("is created once for an idempotency key", () => {
    expect(duplicateRequestId).toBe(id);
  });

  test("conflicts with a different request that has its idempotency key", async () => {
    const request = agents.environments.create({ ...CREATE_PARAMS, environment: buildEnvironment() });
    await expect(request).rejects.toBeInstanceOf(OpenAI.ConflictError);
  });

  test("is not found as a session", async () => {
    await expect(agents.sessions.retrieve(id)).rejects.toBeInstanceOf(OpenAI.NotFoundError);
  });

  test("has the status ready", async () => {
    expect(openAiEnvironmentSchema.parse(await agents.environments.retrieve(id)).status).toBe("ready");
  });

  test("expires within 300 seconds", async () => {
    expect(await getRemainingTtlSeconds()).toBeLessThanOrEqual(300);
  });

  test("accepts inline and uploaded files", async () => {
    expect(openAiEnvironmentFileSchema.parse(inlineFile)).toMatchObject({ environment_id: id, size_bytes: 3 });
    expect(await berth.runShell({ id }, "cat a.txt a/b/*")).toBe("abcuploaded");
  });

  test("lists its files recursively without following symlinks", async () => {
    await berth.runShell({ id }, "ln -s / link");
    const listPaths = (query) =>
      Array.fromAsync(agents.environments.files.list(id, query), ({ path }) => path.replace("/workspace/", ""));
    expect(await listPaths({ limit: 1, order: "asc", path: null })).toEqual(["a/b/é & c", "a/z", "a.txt"]);
    expect(await listPaths({ limit: 1, path: "/workspace/a/" })).toEqual(["a/z", "a/b/é & c"]);
  });

  describe("when a session is attached", () => {
    let session: OpenAI.Beta.AgentSession;

    function attachSession(headers = { "Idempotency-Key": "attach" }) {
      const environment = buildEnvironment({ environment_id: id });
      return agents.sessions.create({ environment, agent_id: "triage", metadata: { team: "a" } }, { headers });
    }

    beforeAll(async () => {
      session = await attachSession();
    });

    test("returns the same session for the same idempotency key", async () => {
      expect(session).toMatchObject({ id, expires_after: null });
      expect(await attachSession()).toMatchObject({ id, expires_after: null });
    });

    test("rejects a second session", async () => {
      await expect(attachSession({})).rejects.toMatchObject({ status: 409, code: "already_attached" });
    });

    test("has the status connected", async () => {
      expect(await getEnvironmentStatus(id)).toBe("connected");
    });

    test("gets the default TTL of a session", async () => {
      expect(await getRemainingTtlSeconds()).toBeGreaterThan(80_000);
    });
  });

  describe("when its session is updated", () => {
    const expires_after = { anchor: "last_active_at", minutes: 30 };
    let session: OpenAI.Beta.AgentSession;

    beforeAll(async () => {
      session = await agents.sessions.update(id, { metadata: { stage: "two" }, expires_after });
    });

    test("has its metadata and expires_after replaced", () => {
      expect([session.metadata, session.expires_after]).toEqual([{ stage: "two" }, expires_after]);
    });

    test("is listed under only the new metadata", async () => {
      expect(await collectIds(agents.sessions.list({ agent_id: "triage", metadata: { stage: "two" } }))).toEqual([id]);
      expect(await collectIds(agents.sessions.list({ metadata: { team: "a" } }))).toEqual([]);
    });
  });

  describe("when its session is deleted", () => {
    let stream: AsyncIterable<object>;

    beforeAll(async () => {
      stream = await agents.sessions.events.stream(id);
      expect(await agents.sessions.delete(id)).toEqual({ id, object: "agent.session.deleted", deleted: true });
    });

    test("ends an open stream with environment.expired", async () => {
      expect(listEventTypes(await Array.fromAsync(stream))).toEqual([...SETUP_EVENT_TYPES, "environment.expired"]);
    });

    test("has no session to retrieve or list", async () => {
      await expect(agents.sessions.retrieve(id)).rejects.toBeInstanceOf(OpenAI.NotFoundError);
      expect(await collectIds(agents.sessions.list({ agent_id: "triage" }))).toEqual([]);
    });

    test("is returned as expired for its idempotency key", async () => {
      expect(await agents.environments.create(CREATE_PARAMS)).toMatchObject({ id, status: "expired" });
    });
  });
});

describe("a failed setup command", () => {
  const FAILURE_EVENT_TYPES = ["environment.failed", "error", "failed"];
  const message = expect.stringMatching(/setup_commands\[1\].* 7/);
  let events: OpenAI.Beta.AgentSessionEvent[];
  let id: string;

  beforeAll(async () => {
    const setup_commands = [{ command: "true" }, { command: "exit 7" }];
    events = await Array.fromAsync(await createSession({ setup_commands }, { stream: true }));
    id = events[0].session.id;
  });

  test("ends the stream with the failure events", () => {
    expect(listEventTypes(events)).toEqual(["created", "environment.pending", ...FAILURE_EVENT_TYPES]);
  });

  test("is named in the failure events", () => {
    expect(events.slice(-2)).toMatchObject([
      { error: { code: "sandbox_error", message } },
      { session: { error: message } },
    ]);
  });

  test("sets the status of the session and its environment to failed", async () => {
    expect(await agents.sessions.retrieve(id)).toMatchObject({ status: "failed", error: message });
    expect(await getEnvironmentStatus(id)).toBe("failed");
  });

  test("is followed by new events after a recreate through the native API", async () => {
    await berth.call("POST", `sessions/${id}/resolve`, { action: "recreate" });
    const allEvents = await Array.fromAsync(await agents.sessions.events.stream(id));
    const expectedTypes = ["environment.reset", "environment.pending", ...FAILURE_EVENT_TYPES];
    expect(listEventTypes(allEvents).slice(events.length)).toEqual(expectedTypes);
    expect(new Set(allEvents.map(({ event_id }) => event_id)).size).toBe(allEvents.length);
  });
});

describe("the files API", () => {
  let files: OpenAI["files"];
  let expiringFile: OpenAI.FileObject;
  let permanentFile: OpenAI.FileObject;

  const uploadFile = (fields = {}) =>
    files.create({ file: new File(["text"], "a.txt"), purpose: "user_data", ...fields });

  beforeAll(async () => {
    ({ files } = await createTenantClient("files"));
    expiringFile = await uploadFile({ purpose: "assistants", expires_after: { anchor: "created_at", seconds: 3600 } });
    permanentFile = await uploadFile();
  });

  test("sets expires_at from expires_after", () => {
    expect(openAiFileSchema.parse(expiringFile)).toMatchObject({
      bytes: 4,
      expires_at: expiringFile.created_at + 3600,
    });
  });

  test("rejects an unsupported purpose", async () => {
    await expect(uploadFile({ purpose: "fine-tune" })).rejects.toMatchObject({ status: 400, param: "purpose" });
  });

  test("paginates the list, newest first", async () => {
    expect(await Array.fromAsync(files.list({ limit: 1 }))).toEqual([permanentFile, expiringFile]);
  });

  test("filters the list by purpose", async () => {
    expect(await Array.fromAsync(files.list({ purpose: "assistants" }))).toEqual([expiringFile]);
  });

  test("returns a file's content", async () => {
    expect(await (await files.content(expiringFile.id)).text()).toBe("text");
  });

  test("deletes a file", async () => {
    const { id } = await uploadFile();
    expect(await files.delete(id)).toEqual({ id, object: "file", deleted: true });
  });
});

describe("session validation", () => {
  test.each([
    ["input", "runs no model", {}, { input: "Hello" }],
    ["vault_ids", "placeholder", {}, { vault_ids: ["vault_1"] }],
    ["environment.type", "must be openai_hosted", { type: "none" }],
    ["environment.setup_commands[0].cwd", "absolute", { setup_commands: [{ command: "true", cwd: "app" }] }],
    ["environment.packages.python[0]", "not an option", { packages: { python: ["--upgrade"] } }],
    ["environment.env.__proto__", "reserved", { env: JSON.parse('{"__proto__": "x"}') }],
    ["environment.files[0].path", "inside /workspace", { files: [buildInlineFile("/workspace/../etc/a")] }],
    [
      "environment.files[1].path",
      "is also the path of environment.files[0]",
      { files: [buildInlineFile("/workspace/a"), buildInlineFile("/workspace/a")] },
    ],
    [
      "environment.files[0].file_id",
      "no file",
      { files: [{ type: "file_id", file_id: "file_x", path: "/workspace/a" }] },
    ],
    ["environment.network.allowed_domains", "is required", { network: { access: "restricted" } }],
    [
      "environment.network.blocked_domains",
      "cannot be enforced",
      { network: { access: "enabled", blocked_domains: ["a.test"] } },
    ],
    ["environment.environment_template_id", "no template", { environment_template_id: "env_x" }],
    ["environment.env", "cannot be combined with environment_id", { environment_id: "sesn_x", env: {} }],
  ])("rejects an invalid %s (%s)", async (param, expectedReason, environmentFields, extraFields = {}) => {
    await expect(createSession(environmentFields, extraFields)).rejects.toMatchObject({
      type: "invalid_request_error",
      param,
      message: expect.stringContaining(`${param}: `),
      error: { message: expect.stringContaining(expectedReason) },
      requestID: expect.stringMatching(/^req_/),
    });
  });

  test("rejects a file at the path of a template's resource", async () => {
    const environment_template_id = await createNativeTemplate({ resources: [GIT_RESOURCE] });
    const request = createSession({ environment_template_id, files: [buildInlineFile(GIT_RESOURCE.mount_path)] });
    await expect(request).rejects.toMatchObject({
      error: { message: "environment.files[0].path: is also the path of a resource of the template" },
    });
  });

  test("rejects a network that is wider than the template's", async () => {
    const environment_template_id = await createNativeTemplate({ networking: { type: "none" } });
    await expect(createSession({ environment_template_id, network: { access: "enabled" } })).rejects.toMatchObject({
      param: "environment.network",
      error: { message: `environment.network: may only narrow the template's, which is "none"` },
    });
  });

  test("rejects a container_size over the template's native memory limit", async () => {
    const environment_template_id = await createNativeTemplate({ limits: { memory: "1GiB" } });
    const request = createSession({ environment_template_id, container_size: "medium" });
    await expect(request).rejects.toMatchObject({ param: "environment.container_size" });
  });
});

describe("the client", () => {
  test.each([
    ["responses.create", () => client.responses.create({ model: "any", input: "Hello" })],
    ["agents.create", () => agents.create({ model: "any" })],
    ["sessions.turns.list", () => agents.sessions.turns.list("sesn_x")],
  ])("gets an error for %s, which requires inference", async (_, sendRequest) => {
    await expect(sendRequest()).rejects.toMatchObject(matchSdkError(400, "Berth runs no model"));
  });

  test("throws NotFoundError for an unknown route", async () => {
    await expect(client.get("/absent")).rejects.toBeInstanceOf(OpenAI.NotFoundError);
  });

  test("throws AuthenticationError for an invalid key", async () => {
    const request = createClient("made-up-key").files.list();
    const error = await request.catch((reason) => reason);
    expect(error).toBeInstanceOf(OpenAI.AuthenticationError);
    expect(openAiErrorResponseSchema.parse({ error: error.error }).error.code).toBe("invalid_api_key");
  });

  test("receives a request ID with a successful response", async () => {
    expect((await client.files.list().withResponse()).request_id).toMatch(/^req_/);
  });
});
