/** Operator actions that apply to the whole store. */
import { finishRestoreResponseSchema, reencryptResponseSchema } from "../../core/schemas/responses/maintenance.ts";
import { reencryptStore } from "../../store/maintenance/reencrypt.ts";
import { endUnrestorableSessions } from "../../store/maintenance/restore.ts";
import { defineRoute } from "../http/route.ts";

export const maintenanceRoutes = [
  defineRoute({
    method: "POST",
    path: "encryption/reencrypt",
    access: "operator",
    summary: "Re-encrypt every stored value with the first encryption key",
    response: reencryptResponseSchema,
    handler: async ({ store }) => ({ reencrypted: await reencryptStore(store) }),
  }),
  defineRoute({
    method: "POST",
    path: "restore/finish",
    access: "operator",
    summary: "After a restore, end every tenant's sessions that are not ready, and all builds and pooled sandboxes",
    response: finishRestoreResponseSchema,
    handler: async ({ store }) => ({ ended: await endUnrestorableSessions(store) }),
  }),
];
