/** Vault credentials, and the request fields that reference them. */
import type { ApiClient } from "./api-client.ts";

export interface StoredCredential {
  id: string;
  vaultId: string;
  /** The credential's URL path, relative to `/v1/`. */
  path: string;
}

/** Stores `secretValue` in a new vault, with the name `TOKEN`. `authFields` override fields of the request's `auth`. */
export async function storeCredential(
  berth: ApiClient,
  secretValue: string,
  authFields: object = {},
): Promise<StoredCredential> {
  const vault = await berth.call("POST", "vaults", { display_name: "test" });
  const { id } = await berth.call("POST", `vaults/${vault.id}/credentials`, {
    auth: { type: "environment_variable", secret_name: "TOKEN", secret_value: secretValue, ...authFields },
  });
  return { id, vaultId: vault.id, path: `vaults/${vault.id}/credentials/${id}` };
}

/** Stores `secretValue` under `secretName` in a new vault, and returns the credential's ID. */
export async function createCredential(berth: ApiClient, secretName: string, secretValue: string): Promise<string> {
  return (await storeCredential(berth, secretValue, { secret_name: secretName })).id;
}

/** Builds the `credential_env` field of a config, a step or a process request. */
export const buildCredentialEnv = ({ id }: { id: string }, envVar?: string) => ({
  credential_env: [{ credential_id: id, env_var: envVar }],
});

/** Lists each field of a session request that can reference a credential, with a request that sets that field. */
export const listCredentialReferences = (credential: { id: string }): [field: string, request: object][] => [
  ["config.credential_env[0].credential_id", { config: buildCredentialEnv(credential) }],
  [
    "config.setup_commands[0].credential_env[0].credential_id",
    { config: { setup_commands: [{ command: "true", ...buildCredentialEnv(credential) }] } },
  ],
  [
    "post_create_command.credential_env[0].credential_id",
    { config: {}, post_create_command: { command: "true", ...buildCredentialEnv(credential) } },
  ],
  [
    "resources[0].credential_id",
    { config: {}, resources: [{ type: "git", url: "http://git.lab.test/private.git", credential_id: credential.id }] },
  ],
  ["config.image_credential_id", { config: { image_credential_id: credential.id } }],
];
