/** Access control for IDs in request bodies and headers. `route-access.test.ts` covers IDs in paths. */
import { getErrorSummary } from "../../support/api-errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { uploadScriptArtifact } from "../../support/artifacts.ts";
import {
  buildCredentialEnv,
  listCredentialReferences,
  type StoredCredential,
  storeCredential,
} from "../../support/credentials.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";

const CREDENTIAL_NOT_FOUND = expect.stringContaining("there is no credential");

let berth: Installation;
let owner: Installation;
let sameTenantUser: Installation;
let otherTenantAdmin: Installation;
let credential: StoredCredential;

beforeAll(async () => {
  berth = await Installation.start({ BERTH_DEFAULT_IMAGE: LAB.busyboxImage });
  owner = await withNewApiKey(berth, { tenant: "acme", owner: "ann" });
  sameTenantUser = await withNewApiKey(berth, { tenant: "acme", owner: "bo" });
  otherTenantAdmin = await withNewApiKey(berth, { tenant: "other", owner: "ann", role: "admin" });
  credential = await storeCredential(owner, "user:made-up");
});
afterAll(() => berth.destroy());

const requestSession = (caller, body, headers = {}) => caller.request("POST", "sessions", body, headers);

describe("only its own tenant's sessions can use", () => {
  /** Returns the status of a session request from the owner's tenant, and then from another tenant. */
  const getStatuses = async (body) => [
    (await requestSession(sameTenantUser, body)).status,
    (await requestSession(otherTenantAdmin, body)).status,
  ];

  test("an environment", async () => {
    const { id } = await owner.call("POST", "environments", { name: "shared" });
    expect(await getStatuses({ environment_id: id })).toEqual([200, 404]);
  });

  test("a file", async () => {
    const resources = [{ type: "file", file_id: (await owner.uploadFile("content")).id }];
    expect(await getStatuses({ config: {}, resources })).toEqual([200, 400]);
  });

  test("an artifact", async () => {
    const { id } = await uploadScriptArtifact(owner, "true");
    const resources = [{ type: "artifact", artifact_id: id, mount_path: "/artifact" }];
    expect(await getStatuses({ config: {}, resources })).toEqual([200, 400]);
  });
});

describe("a credential", () => {
  test("can be used by its owner", async () => {
    expect((await requestSession(owner, { config: buildCredentialEnv(credential) })).status).toBe(200);
  });

  describe.each([
    ["a user of the same tenant", () => sameTenantUser],
    ["an admin of another tenant", () => otherTenantAdmin],
    ["the operator", () => berth],
  ])("cannot be used by %s", (_, getCaller) => {
    let sessionPath: string;

    beforeAll(async () => {
      sessionPath = `sessions/${(await getCaller().createReadySession({ config: {} })).id}`;
    });

    test("in a session", async () => {
      for (const [field, body] of listCredentialReferences(credential))
        expect(getErrorSummary(await requestSession(getCaller(), body))).toEqual([400, field, CREDENTIAL_NOT_FOUND]);
    });

    test("in a command", async () => {
      const body = { command: "true", ...buildCredentialEnv(credential) };
      const response = await getCaller().request("POST", `${sessionPath}/exec`, body);
      expect(getErrorSummary(response)).toEqual([400, "credential_env[0].credential_id", CREDENTIAL_NOT_FOUND]);
    });

    test("in a session token", async () => {
      const response = await getCaller().request("POST", `${sessionPath}/tokens`, { credential_ids: [credential.id] });
      expect(getErrorSummary(response)).toEqual([400, "credential_ids[0]", CREDENTIAL_NOT_FOUND]);
    });
  });

  test("cannot be used by another user through a shared environment", async () => {
    const config = buildCredentialEnv(credential);
    const { id: environment_id } = await owner.call("POST", "environments", { name: "with-credential", config });
    expect((await requestSession(sameTenantUser, { environment_id })).body.error.message).toEqual(CREDENTIAL_NOT_FOUND);
    expect((await requestSession(owner, { environment_id })).status).toBe(200);
  });

  test("is not found under the path of another caller's vault", async () => {
    const { id, path } = await storeCredential(otherTenantAdmin, "made-up");
    for (const method of ["GET", "POST", "DELETE"]) {
      expect((await otherTenantAdmin.request(method, path.replace(id, credential.id))).status).toBe(404);
      expect((await otherTenantAdmin.request(method, path)).status).toBe(200);
    }
  });
});

test("an idempotency key is scoped to its caller", async () => {
  const sessionIds = [];
  for (const caller of [owner, sameTenantUser, otherTenantAdmin, owner])
    sessionIds.push((await requestSession(caller, { config: {} }, { "idempotency-key": "same" })).body.id);
  expect(new Set(sessionIds).size).toBe(3);
  expect(sessionIds[3]).toBe(sessionIds[0]);
});

test("an admin can delete the session of a user in the same tenant", async () => {
  const admin = await withNewApiKey(berth, { tenant: "acme", owner: "cy", role: "admin" });
  const session = await owner.createSession({ config: {} });
  await admin.call("DELETE", `sessions/${session.id}`);
  expect(await admin.getSession(session)).toMatchObject({ created_by: "ann", phase: "terminated" });
});
