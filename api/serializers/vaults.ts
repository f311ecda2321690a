import type { CredentialResponse, VaultResponse } from "../../core/schemas/responses/vaults.ts";
import { metadataFormat } from "../../core/stored/common.ts";
import { credentialNetworkingFormat } from "../../core/stored/vaults.ts";
import type { CredentialRow, VaultRow } from "../../store/resources/vaults.ts";
import { serializeArchivableTimestamps } from "./common.ts";

export function serializeVault(vault: VaultRow): VaultResponse {
  return {
    id: vault.id,
    type: "vault",
    display_name: vault.display_name ?? "",
    metadata: metadataFormat.parse(vault.metadata),
    ...serializeArchivableTimestamps(vault),
  };
}

export function serializeCredential(credential: CredentialRow): CredentialResponse {
  return {
    id: credential.id,
    type: "vault_credential",
    display_name: credential.display_name,
    metadata: metadataFormat.parse(credential.metadata),
    ...serializeArchivableTimestamps(credential),
    vault_id: credential.vault_id,
    auth: {
      type: "environment_variable",
      secret_name: credential.secret_name,
      networking: credentialNetworkingFormat.parse(credential.networking),
      injection_location: { header: false, body: false },
    },
  };
}
