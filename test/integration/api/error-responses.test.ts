import { Installation } from "../../support/installation.ts";
import { buildInlineFile, buildSessionRequest } from "../../support/session-requests.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
});
afterAll(() => berth.destroy());

const buildConfigRequest = (config) => ({ config });
const buildResourceRequest = (...resources) => ({ config: {}, resources });

test.each([
  ["body", "not valid JSON", "{"],
  ["body", "must be of type object", []],
  ["environment_id", "is required unless config is set", {}],
  ["color", "not a known field", { config: {}, color: "red" }],
  ["config.setup_command", "not a known field", buildConfigRequest({ setup_command: ["true"] })],
  ["config.packages.brew", "not a known field", buildConfigRequest({ packages: { brew: ["jq"] } })],
  ["config.pool", "only to an environment", buildConfigRequest({ pool: { size: 1 } })],
  ["config.cache_ttl_seconds", "at least 0", buildConfigRequest({ cache_ttl_seconds: -1 })],
  ["config.setup_commands[1].cache", "must precede", buildSessionRequest(["true", { command: "true", cache: true }])],
  ["config.setup_commands", "array", buildConfigRequest({ setup_commands: "true" })],
  ["config.setup_commands[1]", "must be a string, or an object", buildConfigRequest({ setup_commands: ["true", 7] })],
  ["config.setup_commands[0].command", "must not be empty", buildSessionRequest([" "])],
  ["config.setup_commands[0].command", "NUL", buildSessionRequest(["echo \0"])],
  [
    "config.setup_commands[0].timeout_seconds",
    "at least 1",
    buildSessionRequest([{ command: "true", timeout_seconds: 0 }]),
  ],
  [
    "config.setup_commands[0].restart",
    "requires background",
    buildSessionRequest([{ command: "true", restart: true }]),
  ],
  ["config.type", "must be one of", buildConfigRequest({ type: "self_hosted" })],
  ["config.image", "image reference", buildConfigRequest({ image: "two words" })],
  ["config.cwd", "absolute path", buildConfigRequest({ cwd: "work" })],
  ["config.env.1A", "not start with a digit", buildConfigRequest({ env: { "1A": "x" } })],
  ["config.env.PORT", "string", buildConfigRequest({ env: { PORT: 80 } })],
  ["config.env.BERTH_ENV", "is reserved", buildConfigRequest({ env: { BERTH_ENV: "x" } })],
  ["config.packages.pip[0]", "not an option", buildConfigRequest({ packages: { pip: ["--pre"] } })],
  ["config.limits.memory", "must be a size", buildConfigRequest({ limits: { memory: "lots" } })],
  ["config.networking.type", "must be one of", buildConfigRequest({ networking: { type: "open" } })],
  [
    "config.dockerfile_commands[0]",
    "RUN, ENV, USER or WORKDIR",
    buildConfigRequest({ dockerfile_commands: ["COPY . ."] }),
  ],
  ["config.ca_certificates[0]", "PEM", buildConfigRequest({ ca_certificates: ["/etc/ssl/root.pem"] })],
  ["resources[0].type", "must be one of", buildResourceRequest({ type: "memory_store" })],
  ["resources[0].file_id", "there is no file", buildResourceRequest({ type: "file", file_id: "file_absent" })],
  ["resources[0].data", "base64", buildResourceRequest(buildInlineFile("/a", "", { data: "plain text!" }))],
  ["resources[0].mode", "octal", buildResourceRequest(buildInlineFile("/a", "", { mode: 755 }))],
  ["resources[0].mount_path", "must be outside", buildResourceRequest(buildInlineFile("/tmp/../.berth/a", ""))],
  [
    "resources[1].mount_path",
    "also the mount_path",
    buildResourceRequest(buildInlineFile("/a", ""), buildInlineFile("/a/", "")),
  ],
  [
    "resources[1].mount_path",
    "is inside",
    buildResourceRequest(buildInlineFile("/a", ""), buildInlineFile("/a/b", "")),
  ],
  [
    "resources[0].url",
    "authorization_token",
    buildResourceRequest({ type: "git", url: "http://me:pw@git.lab.test/a.git" }),
  ],
  [
    "resources[0].host_path",
    "BERTH_ALLOWED_HOST_DIRS",
    buildResourceRequest({ type: "directory", host_path: "/absent", mount_path: "/a" }),
  ],
  ["ttl_seconds", "must be an integer", { config: {}, ttl_seconds: 1.5 }],
  ["vault_ids", "placeholder", { config: {}, vault_ids: ["vlt_1"] }],
  ["initial_events", "runs no model", { config: {}, initial_events: [{ type: "user.message" }] }],
])("rejects a session with an invalid %s (%s)", async (field, expectedReason, request) => {
  const { status, body } = await berth.request("POST", "sessions", request);
  expect([status, body.error?.type, body.error?.details.field]).toEqual([400, "invalid_request_error", field]);
  expect(body.error.message).toContain(`${field}: `);
  expect(body.error.message).toContain(expectedReason);
  expect((await berth.call("GET", "sessions")).data).toEqual([]);
});

test.each([
  ["name", "POST", "environments", {}],
  ["scope", "POST", "environments", { name: "a", scope: "account" }],
  [
    "config.resources[0].file_id",
    "POST",
    "environments",
    { name: "a", config: { resources: [{ type: "file", file_id: "file_absent" }] } },
  ],
  ["body", "POST", "files", {}],
  ["wait", "POST", "sessions?wait=soon", { config: {} }],
  ["limit", "GET", "sessions?limit=0"],
  ["page", "GET", "sessions?page=nonsense"],
  ["phase[0]", "GET", "sessions?phase=done"],
  ["color", "GET", "environments?color=red"],
])("rejects an invalid %s in %s /v1/%s", async (field, method, path, request = undefined) => {
  const { status, body } = await berth.request(method, path, request);
  expect([status, body.error?.details.field]).toEqual([400, field]);
});

test.each([
  "sessions/x",
  "sessions/x/events/stream",
  "sessions/x/steps/y/logs",
  "environments/x",
  "files/x/content",
  "deployments",
])("returns a non-retryable 404 in Anthropic's error format for GET /v1/%s", async (path) => {
  const { status, headers, body } = await berth.request("GET", path);
  expect([status, headers.get("x-should-retry")]).toEqual([404, "false"]);
  expect(body).toMatchObject({
    type: "error",
    error: { type: "not_found_error" },
    request_id: headers.get("request-id"),
  });
});

test("returns 404 for a session with an unknown environment_id", async () => {
  const { status, body } = await berth.request("POST", "sessions", { environment_id: "env_absent" });
  expect([status, body.error.details.error_code]).toEqual([404, "environment_not_found"]);
});

test("rejects an oversized body with 413 and refers to /v1/files", async () => {
  const { status, body } = await berth.request(
    "POST",
    "sessions",
    buildResourceRequest(buildInlineFile("/a", Buffer.alloc(25 * 2 ** 20))),
  );
  expect([status, body.error.message]).toEqual([413, expect.stringContaining("/v1/files")]);
});
