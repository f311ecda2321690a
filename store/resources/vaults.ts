/** Vaults and their credentials. A credential's value is decrypted only to pass it to a sandbox or an engine. */
import type { Caller, Ownership } from "../../core/auth/access-control.ts";
import type { Credential } from "../../core/config/credentials.ts";
import { patchMetadata } from "../../core/config/patch.ts";
import type {
  CreateCredentialRequest,
  CreateVaultRequest,
  UpdateCredentialRequest,
  UpdateVaultRequest,
} from "../../core/schemas/vaults.ts";
import { type Metadata, metadataFormat } from "../../core/stored/common.ts";
import type { Json } from "../../core/stored/format.ts";
import { credentialNetworkingFormat, credentialValueFormat } from "../../core/stored/vaults.ts";
import { generateId } from "../../platform/ids.ts";
import { filterByAccess } from "../auth/access-filter.ts";
import { updateIfUnchanged } from "../database/optimistic-update.ts";
import { type ListRequest, type RowPage, readFilteredPage } from "../database/pagination.ts";
import { EncryptedField, type EncryptionOwner } from "../schema/encrypted-field.ts";
import type { Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

export type VaultRow = Row<"vaults">;
export type CredentialRow = Row<"credentials">;

const secretValueField = new EncryptedField("secret_value", credentialValueFormat);

/** Returns the columns that a new vault and a new credential have in common. */
function buildCommonColumns(
  idPrefix: "vlt" | "vcrd",
  { tenant, created_by }: Ownership,
  metadata: Metadata | null | undefined,
) {
  const now = Date.now();
  return {
    id: generateId(idPrefix),
    tenant,
    created_by,
    metadata: metadataFormat.stringify(metadata ?? {}),
    created_at: now,
    updated_at: now,
    archived_at: null,
  };
}

const patchMetadataColumn = (column: Json<Metadata>, patch: UpdateVaultRequest["metadata"]) =>
  metadataFormat.stringify(patchMetadata(metadataFormat.parse(column), patch));

const selectVaults = (store: Store, caller: Caller) =>
  filterByAccess(caller, store.db.selectFrom("vaults").selectAll());

const selectVaultCredentials = (store: Store, vault: VaultRow) =>
  store.db.selectFrom("credentials").selectAll().where("vault_id", "=", vault.id);

export async function createVault(store: Store, owner: Ownership, request: CreateVaultRequest): Promise<VaultRow> {
  const vault = { ...buildCommonColumns("vlt", owner, request.metadata), display_name: request.display_name };
  await store.db.insertInto("vaults").values(vault).execute();
  return vault;
}

export function findVault(store: Store, caller: Caller, id: string): Promise<VaultRow | undefined> {
  return selectVaults(store, caller).where("id", "=", id).executeTakeFirst();
}

export function listVaults(store: Store, caller: Caller, request: ListRequest): Promise<RowPage<VaultRow>> {
  return readFilteredPage(selectVaults(store, caller), request);
}

/** Updates a vault. Returns undefined if it has changed since `expected` was read. */
export function updateVault(store: Store, expected: VaultRow, { display_name, metadata }: UpdateVaultRequest) {
  return updateIfUnchanged(store.db, "vaults", expected, {
    display_name: display_name ?? undefined,
    metadata: patchMetadataColumn(expected.metadata, metadata),
  });
}

/**
 * Archives a vault and its credentials. Returns undefined if the vault has changed since `expected` was read. The vault
 * is archived first, which makes all of its credentials unusable even if the process crashes before archiving them.
 */
export async function archiveVault(store: Store, expected: VaultRow): Promise<VaultRow | undefined> {
  const vault = expected.archived_at
    ? expected
    : await updateIfUnchanged(store.db, "vaults", expected, { archived_at: Date.now() });
  if (!vault) return undefined;
  const activeCredentials = await selectVaultCredentials(store, vault).where("archived_at", "is", null).execute();
  for (const { id } of activeCredentials) await archiveCredential(store, { id, tenant: vault.tenant });
  return vault;
}

/** Deletes a vault. The deletion cascades to its credentials. */
export async function deleteVault(store: Store, id: string): Promise<void> {
  await store.db.deleteFrom("vaults").where("id", "=", id).execute();
}

export async function createCredential(
  store: Store,
  vault: VaultRow,
  request: CreateCredentialRequest,
): Promise<CredentialRow> {
  const { secret_name, secret_value, networking } = request.auth;
  const commonColumns = buildCommonColumns("vcrd", vault, request.metadata);
  const credential = {
    ...commonColumns,
    vault_id: vault.id,
    display_name: request.display_name ?? null,
    secret_name,
    networking: credentialNetworkingFormat.stringify(networking ?? { type: "unrestricted" }),
    secret_value: secretValueField.encrypt(store.keyring, commonColumns, secret_value),
  };
  await store.db.insertInto("credentials").values(credential).execute();
  return credential;
}

/** Updates a credential. Returns undefined if it has changed since `expected` was read. */
export function updateCredential(store: Store, expected: CredentialRow, request: UpdateCredentialRequest) {
  const { auth, metadata, display_name } = request;
  return updateIfUnchanged(store.db, "credentials", expected, {
    display_name,
    metadata: patchMetadataColumn(expected.metadata, metadata),
    networking: auth?.networking ? credentialNetworkingFormat.stringify(auth.networking) : undefined,
    secret_value: auth?.secret_value ? secretValueField.encrypt(store.keyring, expected, auth.secret_value) : undefined,
  });
}

/** Archives a credential: erases its value and retains its row. */
export async function archiveCredential(store: Store, credential: EncryptionOwner): Promise<void> {
  const emptyValue = secretValueField.encrypt(store.keyring, credential, "");
  await store.db
    .updateTable("credentials")
    .set((eb) => ({ archived_at: Date.now(), secret_value: emptyValue, updated_at: eb("updated_at", "+", 1) }))
    .where("id", "=", credential.id)
    .where("archived_at", "is", null)
    .execute();
}

export function findCredential(store: Store, vault: VaultRow, id: string): Promise<CredentialRow | undefined> {
  return selectVaultCredentials(store, vault).where("id", "=", id).executeTakeFirst();
}

export function listCredentials(store: Store, vault: VaultRow, request: ListRequest): Promise<RowPage<CredentialRow>> {
  return readFilteredPage(selectVaultCredentials(store, vault), request);
}

export async function deleteCredential(store: Store, id: string): Promise<void> {
  await store.db.deleteFrom("credentials").where("id", "=", id).execute();
}

/** Returns the credentials with these `ids`, by ID. Omits any that is archived or that `caller` cannot access. */
export async function decryptCredentials(
  store: Store,
  caller: Caller,
  ids: string[],
): Promise<Map<string, Credential>> {
  const usableCredentials = filterByAccess(caller, store.db.selectFrom("credentials").selectAll())
    .where("archived_at", "is", null)
    .where((eb) =>
      eb.exists(
        eb
          .selectFrom("vaults")
          .select("vaults.id")
          .whereRef("vaults.id", "=", "vault_id")
          .where("vaults.archived_at", "is", null),
      ),
    );
  const credentialsById = new Map<string, Credential>();
  for (const id of new Set(ids)) {
    const row = await usableCredentials.where("id", "=", id).executeTakeFirst();
    if (!row) continue;
    const networking = credentialNetworkingFormat.parse(row.networking);
    credentialsById.set(id, {
      name: row.secret_name,
      value: secretValueField.decrypt(store.keyring, row, row.secret_value),
      hosts: networking.type === "limited" ? networking.allowed_hosts : null,
    });
  }
  return credentialsById;
}
