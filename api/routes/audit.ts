import { createLineSchema } from "../../core/schemas/fields.ts";
import { auditEntryResponseSchema, auditOutcomeSchema } from "../../core/schemas/responses/audit.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { listAuditRecords } from "../../store/auth/audit.ts";
import { createdAtParams, paginationParams } from "../http/query-params.ts";
import { defineRoute } from "../http/route.ts";
import { serializeAuditEntry } from "../serializers/audit.ts";
import { serializePage } from "../serializers/common.ts";
import { getAuditWriter } from "../telemetry/audit.ts";

const exactMatchParam = createLineSchema(256).optional();

export const auditRoutes = [
  defineRoute({
    method: "GET",
    path: "audit",
    access: "admin",
    summary: "List the tenant's audit entries",
    query: {
      ...paginationParams,
      ...createdAtParams,
      actor: exactMatchParam,
      key_id: exactMatchParam,
      action: exactMatchParam,
      session_id: exactMatchParam,
      object_id: exactMatchParam,
      request_id: exactMatchParam,
      outcome: auditOutcomeSchema.optional(),
    },
    response: createPageSchema(auditEntryResponseSchema),
    async handler({ store, caller, query, request }) {
      await getAuditWriter(request).flush();
      return serializePage(await listAuditRecords(store, caller.tenant, query, query), serializeAuditEntry);
    },
  }),
];
