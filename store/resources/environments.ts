import type { Ownership } from "../../core/auth/access-control.ts";
import type { Config } from "../../core/schemas/config.ts";
import type { CreateEnvironmentRequest } from "../../core/schemas/requests.ts";
import { type Metadata, metadataFormat } from "../../core/stored/common.ts";
import { environmentConfigFormat } from "../../core/stored/environment.ts";
import { generateId } from "../../platform/ids.ts";
import { updateIfUnchanged } from "../database/optimistic-update.ts";
import { type ListRequest, type RowPage, readFilteredPage } from "../database/pagination.ts";
import { EncryptedField, type EncryptionOwner } from "../schema/encrypted-field.ts";
import type { Row } from "../schema/tables.ts";
import type { Store } from "../store.ts";

/** An environment with its config decrypted. */
export type EnvironmentRecord = Omit<Row<"environments">, "config"> & { config: Config };

export type EnvironmentChanges = Partial<
  Pick<EnvironmentRecord, "name" | "description" | "config" | "archived_at"> & { metadata: Metadata }
>;

const configField = new EncryptedField("config", environmentConfigFormat);

const decryptEnvironment = ({ keyring }: Store, row: Row<"environments">): EnvironmentRecord => ({
  ...row,
  config: configField.decrypt(keyring, row, row.config),
});

const buildConfigColumns = ({ keyring }: Store, environment: EncryptionOwner, config: Config) => ({
  config: configField.encrypt(keyring, environment, config),
  has_pool: config.pool?.size ? 1 : 0,
});

const selectTenantEnvironments = (store: Store, tenant: string) =>
  store.db.selectFrom("environments").selectAll().where("tenant", "=", tenant);

export async function createEnvironment(
  store: Store,
  { tenant, created_by }: Ownership,
  request: CreateEnvironmentRequest,
): Promise<EnvironmentRecord> {
  const id = generateId("env");
  const now = Date.now();
  const row = {
    id,
    tenant,
    created_by,
    name: request.name,
    description: request.description ?? null,
    metadata: metadataFormat.stringify(request.metadata ?? {}),
    ...buildConfigColumns(store, { tenant, id }, request.config ?? {}),
    created_at: now,
    updated_at: now,
    archived_at: null,
  };
  await store.db.insertInto("environments").values(row).execute();
  return decryptEnvironment(store, row);
}

export async function findEnvironment(
  store: Store,
  tenant: string,
  id: string,
): Promise<EnvironmentRecord | undefined> {
  const row = await selectTenantEnvironments(store, tenant).where("id", "=", id).executeTakeFirst();
  return row && decryptEnvironment(store, row);
}

export async function listEnvironments(
  store: Store,
  tenant: string,
  { name, ...request }: ListRequest & { name?: string | undefined },
): Promise<RowPage<EnvironmentRecord>> {
  const query = selectTenantEnvironments(store, tenant);
  const { rows, next } = await readFilteredPage(name ? query.where("name", "=", name) : query, request);
  return { rows: rows.map((row) => decryptEnvironment(store, row)), next };
}

/** Applies changes to an environment. Returns undefined if it has changed since `expected` was read. */
export async function updateEnvironmentIfUnchanged(
  store: Store,
  expected: EnvironmentRecord,
  { metadata, config, ...plainColumns }: EnvironmentChanges,
): Promise<EnvironmentRecord | undefined> {
  const row = await updateIfUnchanged(store.db, "environments", expected, {
    ...plainColumns,
    metadata: metadata && metadataFormat.stringify(metadata),
    ...(config && buildConfigColumns(store, expected, config)),
  });
  return row && decryptEnvironment(store, row);
}

export async function deleteEnvironment(store: Store, id: string): Promise<void> {
  await store.db.deleteFrom("environments").where("id", "=", id).execute();
}
