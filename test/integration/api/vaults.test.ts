import type Anthropic from "@anthropic-ai/sdk";
import { credentialResponseSchema, vaultResponseSchema } from "../../../core/schemas/responses/vaults.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { buildCredentialEnv, type StoredCredential, storeCredential } from "../../support/credentials.ts";
import { Installation } from "../../support/installation.ts";
import { collectIds, createAnthropicClient, matchSdkError } from "./sdk-helpers.ts";

let berth: Installation;
let vaults: Anthropic["beta"]["vaults"];

beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
  vaults = createAnthropicClient(berth).vaults;
});
afterAll(() => berth.destroy());

test("a vault update sets display_name and merges metadata", async () => {
  const { vaultId } = await storeCredential(berth, "made-up");
  await vaults.update(vaultId, { metadata: { a: "1", b: "2" } });
  const vault = await vaults.update(vaultId, { display_name: "renamed", metadata: { a: null } });
  expect(vaultResponseSchema.parse(vault).display_name).toBe("renamed");
  expect(vault.metadata).toEqual({ b: "2" });
});

test("a credential update merges metadata", async () => {
  const { id, vaultId: vault_id } = await storeCredential(berth, "made-up");
  await vaults.credentials.update(id, { vault_id, metadata: { a: "1" } });
  const credential = await vaults.credentials.update(id, { vault_id, metadata: { b: "2" } });
  expect(credentialResponseSchema.parse(credential).metadata).toEqual({ a: "1", b: "2" });
});

test("an archived vault is not listed", async () => {
  const { vaultId } = await storeCredential(berth, "made-up");
  await vaults.archive(vaultId);
  expect(await collectIds(vaults.list())).not.toContain(vaultId);
});

describe.each([
  ["an archived credential", ({ id, vaultId }) => vaults.credentials.archive(id, { vault_id: vaultId })],
  ["a credential in an archived vault", ({ vaultId }) => vaults.archive(vaultId)],
])("%s", (_, archiveCredential) => {
  let credential: StoredCredential;

  beforeAll(async () => {
    credential = await storeCredential(berth, "made-up");
    await archiveCredential(credential);
  });

  test("cannot be used in a session", async () => {
    const response = await berth.request("POST", "sessions", { config: buildCredentialEnv(credential) });
    expect(getErrorSummary(response).slice(0, 2)).toEqual([400, "config.credential_env[0].credential_id"]);
  });

  test("is listed only with include_archived", async () => {
    const { id, vaultId } = credential;
    expect(await collectIds(vaults.credentials.list(vaultId))).toEqual([]);
    expect(await collectIds(vaults.credentials.list(vaultId, { include_archived: true }))).toEqual([id]);
  });

  test("cannot be updated", async () => {
    const auth = { type: "environment_variable", secret_value: "made-up-update" };
    const request = vaults.credentials.update(credential.id, { vault_id: credential.vaultId, auth });
    await expect(request).rejects.toMatchObject(matchSdkError(400, "archived"));
  });
});
