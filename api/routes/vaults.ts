import { getOwnership } from "../../core/auth/access-control.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import {
  credentialDeletedResponseSchema,
  credentialResponseSchema,
  vaultDeletedResponseSchema,
  vaultResponseSchema,
} from "../../core/schemas/responses/vaults.ts";
import {
  createCredentialSchema,
  createVaultSchema,
  updateCredentialSchema,
  updateVaultSchema,
} from "../../core/schemas/vaults.ts";
import { retryOnConflict } from "../../store/database/optimistic-update.ts";
import * as vaults from "../../store/resources/vaults.ts";
import { assertNotArchived, requireFound } from "../http/assertions.ts";
import { archivableListParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializePage } from "../serializers/common.ts";
import { serializeCredential, serializeVault } from "../serializers/vaults.ts";

const requireVault = async ({ store, caller, id }: RouteContext) =>
  requireFound(await vaults.findVault(store, caller, id), "vault", id);

async function requireCredential(context: RouteContext) {
  const { store, childId } = context;
  return requireFound(await vaults.findCredential(store, await requireVault(context), childId), "credential", childId);
}

export const vaultRoutes = [
  defineRoute({
    method: "POST",
    path: "vaults",
    summary: "Create a vault",
    body: createVaultSchema,
    response: vaultResponseSchema,
    handler: async ({ store, caller, body }) =>
      serializeVault(await vaults.createVault(store, getOwnership(caller), body)),
  }),
  defineRoute({
    method: "GET",
    path: "vaults",
    summary: "List the caller's vaults. An admin gets all of the tenant's vaults.",
    query: archivableListParams,
    response: createPageSchema(vaultResponseSchema),
    handler: async ({ store, caller, query }) =>
      serializePage(await vaults.listVaults(store, caller, query), serializeVault),
  }),
  defineRoute({
    method: "GET",
    path: "vaults/:id",
    summary: "Get a vault",
    response: vaultResponseSchema,
    handler: async (context) => serializeVault(await requireVault(context)),
  }),
  defineRoute({
    method: "POST",
    path: "vaults/:id",
    summary: "Update a vault's name or metadata",
    body: updateVaultSchema,
    response: vaultResponseSchema,
    async handler(context) {
      const updated = await retryOnConflict(async () => {
        const vault = await requireVault(context);
        assertNotArchived(vault);
        return vaults.updateVault(context.store, vault, context.body);
      });
      return serializeVault(updated);
    },
  }),
  defineRoute({
    method: "POST",
    path: "vaults/:id/archive",
    summary: "Archive a vault and its credentials",
    response: vaultResponseSchema,
    async handler(context) {
      const archived = await retryOnConflict(async () =>
        vaults.archiveVault(context.store, await requireVault(context)),
      );
      return serializeVault(archived);
    },
  }),
  defineRoute({
    method: "DELETE",
    path: "vaults/:id",
    summary: "Delete a vault and its credentials",
    response: vaultDeletedResponseSchema,
    async handler(context) {
      const { id } = await requireVault(context);
      await vaults.deleteVault(context.store, id);
      return { id, vault_id: id, type: "vault_deleted" };
    },
  }),
  defineRoute({
    method: "POST",
    path: "vaults/:id/credentials",
    summary: "Store a credential",
    body: createCredentialSchema,
    response: credentialResponseSchema,
    async handler(context) {
      const vault = await requireVault(context);
      assertNotArchived(vault);
      return serializeCredential(await vaults.createCredential(context.store, vault, context.body));
    },
  }),
  defineRoute({
    method: "GET",
    path: "vaults/:id/credentials",
    summary: "List a vault's credentials",
    query: archivableListParams,
    response: createPageSchema(credentialResponseSchema),
    async handler(context) {
      const vault = await requireVault(context);
      return serializePage(await vaults.listCredentials(context.store, vault, context.query), serializeCredential);
    },
  }),
  defineRoute({
    method: "GET",
    path: "vaults/:id/credentials/:childId",
    summary: "Get a credential, without its value",
    response: credentialResponseSchema,
    handler: async (context) => serializeCredential(await requireCredential(context)),
  }),
  defineRoute({
    method: "POST",
    path: "vaults/:id/credentials/:childId",
    summary: "Update a credential's value, hosts, name or metadata",
    body: updateCredentialSchema,
    response: credentialResponseSchema,
    async handler(context) {
      const updated = await retryOnConflict(async () => {
        const credential = await requireCredential(context);
        assertNotArchived(credential);
        return vaults.updateCredential(context.store, credential, context.body);
      });
      return serializeCredential(updated);
    },
  }),
  defineRoute({
    method: "POST",
    path: "vaults/:id/credentials/:childId/archive",
    summary: "Archive a credential, which erases its value and keeps its record",
    response: credentialResponseSchema,
    async handler(context) {
      await vaults.archiveCredential(context.store, await requireCredential(context));
      return serializeCredential(await requireCredential(context));
    },
  }),
  defineRoute({
    method: "DELETE",
    path: "vaults/:id/credentials/:childId",
    summary: "Delete a credential",
    response: credentialDeletedResponseSchema,
    async handler(context) {
      const { id } = await requireCredential(context);
      await vaults.deleteCredential(context.store, id);
      return { id, vault_credential_id: id, type: "vault_credential_deleted" };
    },
  }),
];
