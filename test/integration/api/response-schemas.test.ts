/**
 * The server does not parse its responses, and the type checker does not detect undeclared fields. This file calls every
 * native route that has a JSON response, and parses each body with the route's strict schema.
 */
import { once } from "node:events";
import { createServer } from "node:http";
import { NATIVE_ROUTES } from "../../../api/routes/index.ts";
import { errorResponseSchema } from "../../../core/schemas/responses/errors.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { createTar } from "../../support/tar-archives.ts";
import { waitUntil } from "../../support/wait.ts";

const JSON_ROUTES = NATIVE_ROUTES.filter(({ response }) => response);
const calledRoutes = new Set<(typeof JSON_ROUTES)[number]>();

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.start({
    BERTH_DEFAULT_IMAGE: LAB.busyboxImage,
    BERTH_ALLOWED_PRIVATE_HOSTS: `127.0.0.1,${LAB.hostAddress}`,
  });
});
afterAll(() => berth.destroy());

/** Sends a request, and returns the body of its 200 response after checking it against the route's schema. */
async function callAndValidate(method: string, path: string, body?: unknown, headers?: Record<string, string>) {
  const route = JSON_ROUTES.find(
    (candidate) =>
      candidate.method === method && new RegExp(`^${candidate.path.replace(/:\w+/g, "[^/?]+")}(\\?|$)`).test(path),
  );
  if (!route?.response) throw new Error(`No route with a response schema matches ${method} ${path}`);
  const response = await berth.request(method, path, body, headers);
  expect(response).toMatchObject({ status: 200 });
  expect(route.response.parse(response.body)).toEqual(response.body);
  calledRoutes.add(route);
  return response.body;
}

/** Validates a list, and checks that it has an item for the schema to apply to. */
async function listAndValidate(path: string) {
  const { data } = await callAndValidate("GET", path);
  expect(data.length).toBeGreaterThan(0);
  return data;
}

function createUploadForm(content: string | Buffer) {
  const form = new FormData();
  form.set("file", new Blob([Buffer.from(content)]), "upload");
  return form;
}

async function uploadArtifact(script: string) {
  return callAndValidate("POST", "artifacts", createUploadForm(await createTar([{ name: "run.sh", content: script }])));
}

test("environment responses match their schemas", async () => {
  const { id: artifactId } = await uploadArtifact("echo mounted");
  const config = {
    packages: { pip: ["pandas"] },
    networking: { type: "limited", allowed_hosts: ["a.test"] },
    setup_networking: { type: "limited", allow_package_managers: true },
    command_policy: { deny: ["rm"] },
    setup_commands: [
      "true",
      { command: "sleep 1", env: { A: "1" }, background: true, ready_check: { command: "true" } },
    ],
    resources: [
      { type: "file", data: "", mount_path: "/workspace/file" },
      { type: "git", url: "http://git.lab.test/public.git", checkout: { type: "branch", name: "main" } },
      { type: "artifact", artifact_id: artifactId, mount_path: "/workspace/artifact" },
      berth.hostMount,
    ],
  };
  const { id } = await callAndValidate("POST", "environments", { name: "schemas", config });
  await listAndValidate("environments");
  await callAndValidate("GET", `environments/${id}`);
  await callAndValidate("POST", `environments/${id}`, { description: "updated" });
  await callAndValidate("GET", `environments/${id}/pool`);
  await callAndValidate("POST", `environments/${id}/archive`);
  await callAndValidate("DELETE", `environments/${id}`);
});

test("build responses match their schemas", async () => {
  const config = { setup_commands: [{ command: "true", cache: true }] };
  const { id } = await callAndValidate("POST", "environments", { name: "built", config });
  const [build] = (await callAndValidate("POST", `environments/${id}/builds`)).data;
  expect((await callAndValidate("GET", `builds/${build.id}?wait=100`)).state).toBe("succeeded");
  const session = await callAndValidate("POST", "sessions?wait=100", { environment_id: id });
  expect(session.cache.status).toBe("hit");
  await listAndValidate(`sessions/${session.id}/events`);
});

test("file responses match their schemas", async () => {
  const { id } = await callAndValidate("POST", "files", createUploadForm("content"));
  await listAndValidate("files");
  await callAndValidate("GET", `files/${id}`);
  await callAndValidate("DELETE", `files/${id}`);
});

test("session and event responses match their schemas", async () => {
  const failed = await callAndValidate("POST", "sessions?wait=100", { config: { setup_commands: ["false"] } });
  expect(failed.phase).toBe("failed");
  const path = `sessions/${failed.id}`;
  await callAndValidate("POST", `${path}/resolve?wait=100`, { action: "skip", step_id: "setup-0", attempt: 1 });
  await callAndValidate("GET", path);
  await callAndValidate("POST", path, { title: "updated", metadata: { key: "value" } });
  await callAndValidate("POST", `${path}/extend`, { ttl_seconds: 3600 });
  await callAndValidate("POST", `${path}/networking`, { type: "limited", allowed_hosts: ["a.test"] });
  await callAndValidate("GET", `${path}/image`);
  await callAndValidate("POST", `${path}/tokens`);
  await listAndValidate("sessions");
  await callAndValidate("DELETE", path);
  await callAndValidate("POST", `${path}/archive`);
  await listAndValidate(`${path}/events`);
});

test("session resource responses match their schemas", async () => {
  const repository = { type: "git", url: "http://git.lab.test/private.git", authorization_token: LAB.gitToken };
  const session = await berth.createReadySession({ config: { image: LAB.image }, resources: [repository] });
  const path = `sessions/${session.id}/resources`;
  const file = await callAndValidate("POST", path, { type: "file", data: "", mount_path: "/workspace/added" });
  const [{ id: repositoryId }] = await listAndValidate(path);
  await callAndValidate("POST", `${path}/${repositoryId}`, { authorization_token: "made-up" });
  await callAndValidate("GET", `${path}/${file.id}`);
  await callAndValidate("DELETE", `${path}/${file.id}`);
});

test("process and sandbox file responses match their schemas", async () => {
  const sessionPath = `sessions/${(await berth.createReadySession({ config: {} })).id}`;
  const binaryResult = await callAndValidate("POST", `${sessionPath}/exec`, { command: "printf '\\377'" });
  expect(binaryResult.stdout_base64).toBe("/w==");
  await callAndValidate("PUT", `${sessionPath}/files?path=written`, "content");
  await listAndValidate(`${sessionPath}/files?path=.&format=list`);

  const startProcess = () =>
    callAndValidate("POST", `${sessionPath}/processes`, { command: "sleep 100" }, { "idempotency-key": "once" });
  const processPath = `${sessionPath}/processes/${(await startProcess()).id}`;
  await listAndValidate(`${sessionPath}/processes`);
  await callAndValidate("GET", processPath);
  await callAndValidate("GET", `${processPath}/output`);
  await callAndValidate("POST", `${processPath}/kill`);
  await callAndValidate("POST", `${processPath}/wait`);
  await callAndValidate("DELETE", processPath);
  expect((await startProcess()).state).toBe("released");
});

test("artifact and approval responses match their schemas", async () => {
  const { id } = await uploadArtifact("echo prepared");
  await listAndValidate("artifacts");
  await callAndValidate("GET", `artifacts/${id}`);
  await callAndValidate("POST", `artifacts/${id}/prepare`);
  const { approval } = await callAndValidate("POST", `artifacts/${id}/prepare`, { hosts: ["a.test"] });
  await listAndValidate("approvals");
  await callAndValidate("GET", `approvals/${approval.id}`);
  await callAndValidate("POST", `approvals/${approval.id}/approve`);
  await callAndValidate("POST", `approvals/${approval.id}/deny`);
  await callAndValidate("DELETE", `artifacts/${id}`);
});

test("vault and credential responses match their schemas", async () => {
  const vaultPath = `vaults/${(await callAndValidate("POST", "vaults", { display_name: "schemas" })).id}`;
  const auth = { type: "environment_variable", secret_name: "TOKEN", secret_value: "made-up" };
  const { id: credentialId } = await callAndValidate("POST", `${vaultPath}/credentials`, { auth });
  await listAndValidate("vaults");
  await listAndValidate(`${vaultPath}/credentials`);
  for (const path of [`${vaultPath}/credentials/${credentialId}`, vaultPath]) {
    await callAndValidate("GET", path);
    await callAndValidate("POST", path, { display_name: "updated" });
    await callAndValidate("POST", `${path}/archive`);
    await callAndValidate("DELETE", path);
  }
});

test("agent responses match their schemas", async () => {
  const definition = { name: "coder", model: { id: "any", effort: "high" }, tools: [{ type: "custom", name: "tool" }] };
  const { id } = await callAndValidate("POST", "agents", definition);
  await callAndValidate("POST", `agents/${id}`, { name: "updated" });
  await listAndValidate("agents");
  await listAndValidate(`agents/${id}/versions`);
  await callAndValidate("GET", `agents/${id}`);
  await callAndValidate("POST", `agents/${id}/archive`);
});

test("key responses match their schemas", async () => {
  const { id } = await callAndValidate("POST", "keys", { owner: "schemas" });
  await listAndValidate("keys");
  await callAndValidate("GET", `keys/${id}`);
  await callAndValidate("DELETE", `keys/${id}`);
});

test("webhook responses match their schemas", async () => {
  await using receiver = createServer((_, response) => response.end());
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const { id } = await callAndValidate("POST", "webhooks", { url: `http://127.0.0.1:${receiver.address().port}/` });
  await berth.createSessionAndWait({ config: { setup_commands: ["false"] } });
  await waitUntil("a delivery is recorded", () => listAndValidate(`webhooks/${id}/deliveries`));
  await listAndValidate("webhooks");
  await callAndValidate("GET", `webhooks/${id}`);
  await callAndValidate("DELETE", `webhooks/${id}`);
});

test("host, maintenance and audit responses match their schemas", async () => {
  const [{ id }] = await listAndValidate("hosts");
  await callAndValidate("GET", `hosts/${id}`);
  for (const action of ["cordon", "uncordon", "drain"]) await callAndValidate("POST", `hosts/${id}/${action}`);
  await callAndValidate("POST", "encryption/reencrypt");
  await callAndValidate("POST", "restore/finish");
  await listAndValidate("audit?limit=100");
});

test("an error response matches its schema", async () => {
  const { body } = await berth.request("POST", "messages", {});
  expect(errorResponseSchema.parse(body).error.message).toContain("no model");
});

test("the tests above call every route that has a response schema", () => {
  const uncalledRoutes = JSON_ROUTES.filter((route) => !calledRoutes.has(route));
  expect(uncalledRoutes.map(({ method, path }) => `${method} ${path}`)).toEqual([]);
});
