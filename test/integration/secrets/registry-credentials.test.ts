import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { storeCredential } from "../../support/credentials.ts";
import { Installation } from "../../support/installation.ts";
import { startMockRegistry } from "../../support/mock-servers.ts";

const REGISTRY_CREDENTIALS = "puller:fake-password:with-colon";

let berth: Installation;
let registry: Awaited<ReturnType<typeof startMockRegistry>>;
beforeAll(async () => {
  [berth, registry] = await Promise.all([Installation.start(), startMockRegistry(REGISTRY_CREDENTIALS)]);
});
afterAll(async () => {
  await berth.destroy();
  await registry.stop();
});

const getImageName = (repository: string) => `${registry.host}/${repository}`;

/** Stores `secretValue` as a credential of `caller`, and returns a config that pulls `repository` with it. */
async function createImageConfig(
  caller: Installation,
  repository: string,
  secretValue = REGISTRY_CREDENTIALS,
  authFields = {},
) {
  const { id } = await storeCredential(caller, secretValue, authFields);
  return { image: getImageName(repository), image_credential_id: id };
}

describe("a private image", () => {
  test.concurrent("is unavailable without a credential", async () => {
    const session = await berth.createSessionAndWait({ config: { image: getImageName("anonymous") } });
    expect(session.error?.code).toBe("image_unavailable");
  });

  test.concurrent("is unavailable with an incorrect password", async () => {
    const config = await createImageConfig(berth, "unauthorized", "puller:fake-incorrect");
    expect((await berth.createSessionAndWait({ config })).error?.code).toBe("image_unavailable");
  });

  test.concurrent("is pulled with a valid credential after a pull with an incorrect one failed", async () => {
    const invalidConfig = await createImageConfig(berth, "retried", "puller:fake-incorrect");
    expect((await berth.createSessionAndWait({ config: invalidConfig })).error?.code).toBe("image_unavailable");
    const session = await berth.createSessionAndWait({ config: await createImageConfig(berth, "retried") });
    expect(session.phase).toBe("ready");
  });

  test.concurrent("is pulled with a credential whose allowed_hosts include the registry", async () => {
    const networking = { type: "limited", allowed_hosts: [registry.host] };
    const config = await createImageConfig(berth, "restricted", REGISTRY_CREDENTIALS, { networking });
    expect((await berth.createSessionAndWait({ config })).phase).toBe("ready");
  });
});

describe("an image that one tenant pulled with a credential", () => {
  let ownerTenantUser: Installation;
  let otherTenantUser: Installation;
  let session: Session;
  let imageId: string;
  beforeAll(async () => {
    ownerTenantUser = await withNewApiKey(berth, { tenant: "owner", owner: "ann" });
    otherTenantUser = await withNewApiKey(berth, { tenant: "other", owner: "ann" });
    session = await ownerTenantUser.createReadySession({ config: await createImageConfig(ownerTenantUser, "owned") });
    imageId = session.sandbox?.image_digest ?? "";
  });

  test.concurrent("runs without the credential in its environment", async () => {
    expect(await ownerTenantUser.runShell(session, "env")).not.toContain("fake-password");
  });

  test.concurrent("is available to that tenant by ID", async () => {
    expect((await ownerTenantUser.createSessionAndWait({ config: { image: imageId } })).phase).toBe("ready");
  });

  test.concurrent.each([
    ["name", () => getImageName("owned")],
    ["name and tag", () => getImageName("owned:latest")],
    ["ID", () => imageId],
    ["ID prefix", () => imageId.slice("sha256:".length, 20)],
  ])("is unavailable to another tenant by %s", async (_, getReference) => {
    const { error } = await otherTenantUser.createSessionAndWait({ config: { image: getReference() } });
    expect(error?.code).toBe("image_unavailable");
  });

  // Not concurrent: it gives the other tenant access to the image.
  test("is available to another tenant that has its own credential", async () => {
    const config = await createImageConfig(otherTenantUser, "owned");
    expect((await otherTenantUser.createReadySession({ config })).sandbox?.image_digest).toBe(imageId);
  });
});

describe("an environment's image credential", () => {
  let sameTenantUser: Installation;
  let environment_id: string;
  beforeAll(async () => {
    const config = await createImageConfig(berth, "shared");
    environment_id = (await berth.call("POST", "environments", { name: "private", config })).id;
    sameTenantUser = await withNewApiKey(berth, { owner: "bo" });
  });

  test.concurrent("pulls the environment's image for another user of the tenant", async () => {
    expect((await sameTenantUser.createSessionAndWait({ environment_id })).phase).toBe("ready");
  });

  test.concurrent("is rejected if that user overrides the image", async () => {
    const request = { environment_id, config: { image: getImageName("other") } };
    expect(getErrorSummary(await sameTenantUser.request("POST", "sessions", request))).toEqual([
      400,
      "config.image_credential_id",
      expect.stringContaining("no credential"),
    ]);
  });
});

test("rejects an image credential that is not USER:PASSWORD, without quoting its value", async () => {
  const config = await createImageConfig(berth, "any", "fake-without-colon");
  const response = await berth.request("POST", "sessions", { config });
  expect(getErrorSummary(response)).toEqual([
    400,
    "config.image_credential_id",
    expect.stringContaining("USER:PASSWORD"),
  ]);
  expect(JSON.stringify(response.body)).not.toContain("fake-");
});
