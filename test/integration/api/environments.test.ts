import type Anthropic from "@anthropic-ai/sdk";
import { environmentResponseSchema } from "../../../core/schemas/responses/environments.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { collectIds, createAnthropicClient } from "./sdk-helpers.ts";

let berth: Installation;
let beta: Anthropic["beta"];

beforeAll(async () => {
  berth = await Installation.start();
  beta = createAnthropicClient(berth);
});
afterAll(() => berth.destroy());

const createEnvironment = (config = {}, extraFields = {}) =>
  berth.call("POST", "environments", { name: "test", config, ...extraFields });

describe("an environment", () => {
  test("is stored with defaults for the omitted fields", async () => {
    const config = { packages: { pip: ["pandas"] }, setup_commands: ["true"], limits: { memory: "1GiB" } };
    const environment = await createEnvironment(config, { name: "analysis", metadata: { team: "a" } });
    expect(environment).toMatchObject({
      id: expect.stringMatching(/^env_/),
      name: "analysis",
      metadata: { team: "a" },
      config: {
        type: "cloud",
        networking: { type: "unrestricted" },
        packages: { pip: ["pandas"], apt: [] },
        limits: { cpus: 2, memory: 2 ** 30 },
      },
    });
    expect(await berth.call("GET", `environments/${environment.id}`)).toEqual(environment);
  });

  test("is not found after it is deleted", async () => {
    const { id } = await createEnvironment();
    expect(await berth.call("DELETE", `environments/${id}`)).toMatchObject({ id, type: "environment_deleted" });
    expect((await berth.request("GET", `environments/${id}`)).status).toBe(404);
  });

  test("returns a config that creates an identical environment", async () => {
    const resources = [
      { type: "file", file_id: (await berth.uploadFile("text")).id },
      { type: "git", url: "http://git.lab.test/public.git" },
    ];
    const { config } = await createEnvironment({ resources, setup_commands: ["true"] });
    expect((await createEnvironment(config)).config).toEqual(config);
  });
});

describe("an update", () => {
  const networking = { type: "limited", allow_package_managers: true };
  const UPDATE = {
    metadata: { a: null, b: "", d: "4" },
    config: { type: "cloud", cwd: null, limits: { pids: null }, networking, setup_commands: ["echo new > /tmp/step"] },
  };

  const createOriginalEnvironment = () =>
    createEnvironment(
      {
        image: LAB.busyboxImage,
        env: { UNCHANGED: "yes" },
        cwd: "/srv",
        limits: { cpus: 1, pids: 100 },
        networking: { type: "limited", allowed_hosts: ["a.test"] },
        setup_commands: ["echo old > /tmp/step"],
      },
      { name: "original", description: "unchanged", metadata: { a: "1", b: "2", c: "3" } },
    );

  test.concurrent("keeps omitted fields and resets null ones", async () => {
    const { id, created_at } = await createOriginalEnvironment();
    expect(environmentResponseSchema.parse(await beta.environments.update(id, UPDATE))).toMatchObject({
      name: "original",
      description: "unchanged",
      created_at,
      config: { cwd: null, limits: { cpus: 1, pids: 2048 }, networking: { ...networking, allowed_hosts: ["a.test"] } },
    });
  });

  test.concurrent("merges metadata and deletes keys with a null or empty value", async () => {
    const { id } = await createOriginalEnvironment();
    expect((await beta.environments.update(id, UPDATE)).metadata).toEqual({ c: "3", d: "4" });
  });

  test.concurrent("applies only to sessions that are created after it", async () => {
    const { id } = await createOriginalEnvironment();
    const earlierSession = await berth.createSession({ environment_id: id });
    await beta.environments.update(id, UPDATE);
    const laterSession = await berth.createReadySession({ environment_id: id });
    await berth.waitForPhase(earlierSession, "ready");
    const command = 'echo "$UNCHANGED $PWD $(cat /tmp/step)"';
    expect(await berth.runShell(earlierSession, command)).toBe("yes /srv old");
    expect(await berth.runShell(laterSession, command)).toBe("yes /workspace new");
  });

  test.concurrent("resets omitted fields with replace=true", async () => {
    const { id } = await createOriginalEnvironment();
    const environment = await berth.call("POST", `environments/${id}?replace=true`, { config: { networking } });
    expect(environment).toMatchObject({
      description: null,
      config: { image: null, networking: { allowed_hosts: [] } },
    });
    expect(environment.metadata).toEqual({});
  });

  /** 16 keys, which is the limit for metadata. */
  const METADATA_KEYS = [..."abcdefghijklmnop"];

  test.concurrent("is not lost to concurrent updates", async () => {
    const { id } = await createEnvironment();
    const addKey = (key) => beta.environments.update(id, { metadata: { [key]: key }, config: { type: "cloud" } });
    await Promise.all(METADATA_KEYS.map(addKey));
    expect(Object.keys((await beta.environments.retrieve(id)).metadata).sort()).toEqual(METADATA_KEYS);
  });

  test.concurrent.each([
    ["metadata", { metadata: { seventeenth: "x" } }],
    [
      "config.resources[0].file_id",
      { name: "other", config: { resources: [{ type: "file", file_id: "file_absent" }] } },
    ],
    ["config.type", { config: { type: "local" } }],
    ["config.env.__proto__", { config: { env: JSON.parse('{"__proto__": "x"}') } }],
  ])("with an invalid %s changes nothing", async (field, body) => {
    const metadata = Object.fromEntries(METADATA_KEYS.map((key) => [key, key]));
    const environment = await createEnvironment({}, { metadata });
    const response = await berth.request("POST", `environments/${environment.id}`, body);
    expect(getErrorSummary(response).slice(0, 2)).toEqual([400, field]);
    expect(await beta.environments.retrieve(environment.id)).toEqual(environment);
  });
});

describe("an archived environment", () => {
  const ARCHIVED_ERROR = { status: 400, errorCode: "environment_archived" };
  let environment: Anthropic.Beta.BetaEnvironment;

  beforeAll(async () => {
    environment = await beta.environments.archive((await beta.environments.create({ name: "archived" })).id);
  });

  test("keeps its archived_at when it is archived again", async () => {
    expect(environment.archived_at).toEqual(expect.any(String));
    expect(await beta.environments.archive(environment.id)).toEqual(environment);
  });

  test("is listed only with include_archived", async () => {
    const listIds = (include_archived) => collectIds(beta.environments.list({ name: "archived", include_archived }));
    expect(await listIds(false)).toEqual([]);
    expect(await listIds(true)).toEqual([environment.id]);
  });

  test("cannot be used for a new session", async () => {
    const request = beta.sessions.create({ agent: "label", environment_id: environment.id });
    await expect(request).rejects.toMatchObject(ARCHIVED_ERROR);
  });

  test("cannot be updated", async () => {
    await expect(beta.environments.update(environment.id, { name: "other" })).rejects.toMatchObject(ARCHIVED_ERROR);
  });
});

describe("a session's config", () => {
  const RESTRICTED_CONFIG = { networking: { type: "none" }, limits: { memory: "1GiB" } };

  test.concurrent("overrides its environment's env by key, packages by manager and other fields whole", async () => {
    const { id: environment_id } = await createEnvironment({
      env: { INHERITED: "base", OVERRIDDEN: "base" },
      packages: { apt: ["lab-hello"], pip: ["absent"] },
      dockerfile_commands: ['RUN echo "stage: $OVERRIDDEN" > /stage'],
      setup_commands: ["false"],
      cwd: "/srv",
    });
    const steps = ['echo "$INHERITED $OVERRIDDEN $PWD"; lab-hello; cat /stage'];
    const config = { env: { OVERRIDDEN: "session" }, packages: { pip: [] }, cwd: null };
    const session = await berth.createReadySession(buildSessionRequest(steps, config, { environment_id }));
    expect(await berth.getStepLog(session, "setup-0")).toBe("base session /srv\nhello from apt\nstage: base\n");
  });

  test.concurrent.each([
    ["config.networking", { networking: { type: "unrestricted" } }],
    ["config.limits.memory", { limits: { memory: "2GiB" } }],
    ["config.limits.cpus", { limits: { cpus: 3 } }],
  ])("cannot widen its environment's %s", async (field, config) => {
    const { id: environment_id } = await createEnvironment(RESTRICTED_CONFIG);
    const response = await berth.request("POST", "sessions", { environment_id, config });
    expect(getErrorSummary(response).slice(0, 2)).toEqual([400, field]);
  });

  test.concurrent("can narrow its environment's networking and limits", async () => {
    const { id: environment_id } = await createEnvironment(RESTRICTED_CONFIG);
    const config = { setup_networking: { type: "none" }, limits: { memory: "512MiB" } };
    expect(await berth.createSessionAndWait({ environment_id, config })).toMatchObject({ phase: "ready" });
  });

  test("is unaffected by the deletion of its environment and files before setup", async () => {
    const file = await berth.uploadFile("content");
    const resources = [{ type: "file", file_id: file.id, mount_path: "/workspace/in" }];
    const { id: environment_id } = await createEnvironment({ resources, setup_commands: ["cp in out"] });
    await berth.worker.stop("SIGTERM");
    const session = await berth.createSession({ environment_id });
    await berth.call("DELETE", `environments/${environment_id}`);
    await berth.call("DELETE", `files/${file.id}`);
    await berth.worker.start();
    expect(await berth.getSession(session, 100)).toMatchObject({ phase: "ready", environment_id });
    expect(await berth.runShell(session, "cat out")).toBe("content");
  });
});
