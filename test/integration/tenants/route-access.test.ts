/**
 * Access control for every route. The tests are generated from the route tables, so they cover a new route
 * automatically. If no sample request is valid for a route, its test fails and names the list to extend.
 */
import { OPENAI_ROUTES } from "../../../api/openai/routes/index.ts";
import { NATIVE_ROUTES } from "../../../api/routes/index.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { uploadScriptArtifact } from "../../support/artifacts.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";

/** All paths in this file are relative to `/v1/`. */
const OPENAI_PREFIX = "../openai/v1/";
const ROUTES = [...NATIVE_ROUTES, ...OPENAI_ROUTES.map((route) => ({ ...route, path: OPENAI_PREFIX + route.path }))];

/** Each route is tested with the first combination of query and body that passes its validation. */
const SAMPLE_QUERIES = ["", "?path=/etc/hostname", "?port=80"];
const SAMPLE_BODIES = [
  undefined,
  { config: {} },
  { command: "true" },
  { name: "sample" },
  { name: "sample", model: "sample" },
  { type: "file", data: "", mount_path: "/workspace/sample" },
  { type: "inline", data: "", path: "/workspace/sample" },
  { environment: { type: "openai_hosted" } },
  { authorization_token: "made-up" },
  { display_name: "sample" },
  { owner: "sample" },
  { action: "fail" },
  { ttl_seconds: 3600 },
  { type: "none" },
  // No session in this file becomes uncertain, so the webhook has no deliveries.
  { url: "https://hooks.invalid/", events: ["session.uncertain"] },
  { auth: { type: "environment_variable", secret_name: "A", secret_value: "made-up" } },
];

/** Functions that return an object of the owner, for the collections in which no sample request can create one. */
const OBJECT_FACTORIES = {
  files: () => owner.uploadFile("content"),
  [`${OPENAI_PREFIX}files`]: () => owner.uploadFile("content"),
  sessions: () => owner.createReadySession({ config: {} }),
  audit: async () => (await owner.call("GET", "audit")).data[0],
  artifacts: () => uploadScriptArtifact(owner, "true"),
  async approvals() {
    const { id } = await uploadScriptArtifact(owner, "false");
    return (await owner.call("POST", `artifacts/${id}/prepare`, { hosts: ["a.test"] })).approval;
  },
  async "sessions/:id/resources"() {
    const resource = { type: "file", data: "", mount_path: "/workspace/resource" };
    return owner.call("POST", await substituteIds("sessions/:id/resources"), resource);
  },
  async builds() {
    const config = { setup_commands: [{ command: "true", cache: true }] };
    const { id } = await owner.call("POST", "environments", { name: "built", config });
    return (await owner.call("POST", `environments/${id}/builds`)).data[0];
  },
  "builds/:id/steps": () => ({ id: "image" }),
  "sessions/:id/steps": () => ({ id: "image" }),
};

/** The collections that every user of a tenant can read. */
const TENANT_SHARED_COLLECTIONS = [
  "environments",
  "files",
  "artifacts",
  "agents",
  "builds",
  `${OPENAI_PREFIX}files`,
  `${OPENAI_PREFIX}agents/environments/templates`,
];

/** The POST routes that use a shared object without modifying it. Every user of the tenant can call them. */
const TENANT_SHARED_ACTIONS = ["artifacts/:id/prepare", "environments/:id/builds"];

/** The routes on which the owner's sample request is authorized but fails for another reason, with their status. */
const OWNER_ERROR_STATUSES = {
  // The session is ready, so there is nothing to resolve.
  "POST sessions/:id/resolve": 409,
  // The resource is a file, which has no authorization_token.
  "POST sessions/:id/resources/:childId": 400,
  // Berth rejects all input events.
  "POST sessions/:id/events": 400,
  [`POST ${OPENAI_PREFIX}agents/sessions/:id/events`]: 400,
  // The request is not a WebSocket upgrade.
  "GET sessions/:id/terminal": 400,
  "GET sessions/:id/tunnel": 400,
  // MCP requires a POST with an Accept header.
  "POST sessions/:id/mcp": 406,
  "GET sessions/:id/mcp": 405,
  "DELETE sessions/:id/mcp": 405,
  // The test of the archive route has ended the session.
  "DELETE sessions/:id/resources/:childId": 409,
  "DELETE sessions/:id/processes/:childId": 409,
};

let berth: Installation;
let owner: Installation;
let sameTenantUser: Installation;
let otherTenantAdmin: Installation;
/** Authenticates with the owner's token for a session that no test uses. */
let otherSessionToken: Installation;
const objectIdsByCollection = new Map<string, string>();

beforeAll(async () => {
  berth = await Installation.start({ BERTH_DEFAULT_IMAGE: LAB.busyboxImage });
  owner = await withNewApiKey(berth, { tenant: "acme", owner: "ann", role: "admin" });
  sameTenantUser = await withNewApiKey(berth, { tenant: "acme", owner: "bo" });
  otherTenantAdmin = await withNewApiKey(berth, { tenant: "other", owner: "ann", role: "admin" });
  const { token } = await owner.call("POST", `sessions/${(await owner.createReadySession({ config: {} })).id}/tokens`);
  otherSessionToken = Object.create(berth, { apiKey: { value: token } });
});
afterAll(() => berth.destroy());

/** Returns a response's status, object ID and error message. It reads only JSON bodies, because a stream may not end. */
async function sendRequest(caller, method, path, body) {
  const headers = { "x-api-key": caller.apiKey };
  const response = await fetch(`${berth.url}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  const isJson = response.headers.get("content-type")?.includes("json");
  const json = isJson ? await response.json() : undefined;
  if (!isJson) await response.body?.cancel();
  return { status: response.status, id: json?.id, message: json?.error?.message };
}

/** Sends sample requests until one has a status other than 400. Returns its query, body and response. */
async function sendFirstValidSample(caller, method, path) {
  for (const query of SAMPLE_QUERIES) {
    for (const body of ["GET", "DELETE"].includes(method) ? [undefined] : SAMPLE_BODIES) {
      const response = await sendRequest(caller, method, path + query, body);
      if (response.status !== 400) return { query, body, response };
    }
  }
  throw new Error(
    `No sample is valid for ${method} ${path}. Extend SAMPLE_QUERIES, SAMPLE_BODIES or OBJECT_FACTORIES.`,
  );
}

/** Returns the ID of the owner's object in a collection such as `vaults/:id/credentials`. The first call creates it. */
async function getObjectId(collection) {
  const postSample = async () => (await sendFirstValidSample(owner, "POST", await substituteIds(collection))).response;
  const id = objectIdsByCollection.get(collection) ?? (await (OBJECT_FACTORIES[collection] ?? postSample)()).id;
  if (!id) throw new Error(`No sample creates an object in ${collection}. Extend OBJECT_FACTORIES.`);
  objectIdsByCollection.set(collection, id);
  return id;
}

/** Replaces each parameter in `pathTemplate` with the ID of the owner's object. */
async function substituteIds(pathTemplate) {
  const segments = [];
  for (const [index, segment] of pathTemplate.split("/").entries())
    segments.push(/^[:*]/.test(segment) ? await getObjectId(pathTemplate.split("/", index).join("/")) : segment);
  return segments.join("/");
}

/** The owner's requests take effect, so archive and delete routes sort last, with children before their parents. */
function getSortKey({ method, path }) {
  const depth = path.split("/").length;
  if (method === "DELETE") return 200 - depth;
  return path.endsWith("/archive") ? 100 - depth : 0;
}

const hasPathParameter = ({ path }) => /[:*]/.test(path);

const OPERATOR_ROUTES = ROUTES.filter(({ access }) => access === "operator");
const TENANT_ROUTES = ROUTES.filter(({ access }) => access !== "operator");
const LIST_ROUTES = TENANT_ROUTES.filter((route) => route.method === "GET" && !hasPathParameter(route));
const OBJECT_ROUTES = TENANT_ROUTES.filter(hasPathParameter).sort((a, b) => getSortKey(a) - getSortKey(b));

test.each(LIST_ROUTES)("GET $path lists only the objects that the caller can access", async ({ path }) => {
  const id = await getObjectId(path);
  const isListedToCaller = async (caller) => JSON.stringify((await caller.request("GET", path)).body).includes(id);
  expect({
    owner: await isListedToCaller(owner),
    sameTenantUser: await isListedToCaller(sameTenantUser),
    otherTenantAdmin: await isListedToCaller(otherTenantAdmin),
    operator: await isListedToCaller(berth),
  }).toEqual({
    owner: true,
    sameTenantUser: TENANT_SHARED_COLLECTIONS.includes(path),
    otherTenantAdmin: false,
    operator: path === "keys",
  });
  expect((await otherSessionToken.request("GET", path)).status).toBe(403);
});

test.each(OBJECT_ROUTES)("$method $path treats an inaccessible ID as nonexistent", async (route) => {
  const { method, access } = route;
  const [collection] = route.path.split("/:");
  const path = await substituteIds(route.path);
  const id = await getObjectId(collection);
  const unknownId = id.replace(/.{4}$/, "0000");
  const { query, body, response } = await sendFirstValidSample(otherTenantAdmin, method, path.replace(id, unknownId));
  expect(response.status).toBe(404);
  const notFoundResponse = { ...response, message: response.message?.replace(unknownId, id) };
  const sendAs = (caller) => sendRequest(caller, method, path + query, body);

  expect(await sendAs(otherTenantAdmin)).toEqual(notFoundResponse);

  const acceptsTokens = access !== "key" && access !== "admin";
  expect((await sendAs(otherSessionToken)).status).toBe(acceptsTokens ? 404 : 403);

  // The operator manages every tenant's keys, but has no access to their other objects.
  if (collection !== "keys") expect(await sendAs(berth)).toEqual(notFoundResponse);

  const sameTenantResponse = await sendAs(sameTenantUser);
  if (access === "admin") {
    expect(sameTenantResponse.status).toBe(403);
  } else if (TENANT_SHARED_COLLECTIONS.includes(collection)) {
    expect(sameTenantResponse.status).toBe(method === "GET" || TENANT_SHARED_ACTIONS.includes(route.path) ? 200 : 403);
  } else {
    expect(sameTenantResponse).toEqual(notFoundResponse);
  }

  expect((await sendAs(owner)).status).toBe(OWNER_ERROR_STATUSES[`${method} ${route.path}`] ?? 200);
});

test.each(OPERATOR_ROUTES)("$method $path requires the operator's key", async (route) => {
  const defaultTenantUser = await withNewApiKey(berth, { owner: "cy" });
  const path = route.path.replace(/:\w+/g, "absent");
  const statuses = [];
  for (const caller of [owner, defaultTenantUser, berth])
    statuses.push((await caller.request(route.method, path)).status);
  expect(statuses).toEqual([403, 403, hasPathParameter(route) ? 404 : 200]);
});

describe("an OpenAI session", () => {
  async function getCreateStatus(caller, environmentFields) {
    const body = { environment: { type: "openai_hosted", ...environmentFields } };
    return (await caller.request("POST", `${OPENAI_PREFIX}agents/sessions`, body)).status;
  }

  test("cannot use another tenant's template", async () => {
    const { id } = await owner.call("POST", `${OPENAI_PREFIX}agents/environments/templates`);
    expect(await getCreateStatus(otherTenantAdmin, { environment_template_id: id })).toBe(404);
  });

  test("can be attached to an environment only by its owner", async () => {
    const environment_id = await getObjectId(`${OPENAI_PREFIX}agents/environments`);
    for (const caller of [otherTenantAdmin, sameTenantUser])
      expect(await getCreateStatus(caller, { environment_id })).toBe(404);
    expect(await getCreateStatus(owner, { environment_id })).toBe(200);
  });
});
