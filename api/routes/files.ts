import { createValidationError } from "../../core/errors.ts";
import { createLineSchema } from "../../core/schemas/fields.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { fileDeletedResponseSchema, fileResponseSchema } from "../../core/schemas/responses/files.ts";
import { listFiles } from "../../store/resources/files.ts";
import { createListParam, paginationParams } from "../http/query-params.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializePage } from "../serializers/common.ts";
import { serializeFile } from "../serializers/files.ts";
import { deleteTenantFile, fileTtlSecondsSchema, requireFile, sendFileContent, uploadFile } from "../services/files.ts";
import { listSessionResources } from "../services/session-resources.ts";

const uploadFields = { expires_in_seconds: fileTtlSecondsSchema.optional() };

async function listMountedFileIds(context: RouteContext, sessionId: string): Promise<string[]> {
  const resources = await listSessionResources({ ...context, id: sessionId });
  return resources.flatMap((resource) => (resource.type === "file" && resource.file_id) || []);
}

export const fileRoutes = [
  defineRoute({
    method: "POST",
    path: "files",
    summary: "Upload a file for sessions to mount",
    documentedBody: { upload: uploadFields },
    response: fileResponseSchema,
    handler: async (context) =>
      serializeFile(await uploadFile(context, uploadFields, (fields) => ({ ttlSeconds: fields.expires_in_seconds }))),
  }),
  defineRoute({
    method: "GET",
    path: "files",
    summary: "List the tenant's files",
    query: {
      ...paginationParams,
      ids: createListParam(createLineSchema(128)).describe("Return only these files, all on one page"),
      scope_id: createLineSchema(128).optional().describe("Return only the files that this session mounts"),
    },
    response: createPageSchema(fileResponseSchema),
    async handler(context) {
      const { ids, scope_id: sessionId, ...pagination } = context.query;
      if (ids && pagination.page) throw createValidationError("page", "cannot be combined with ids");
      const mountedIds = sessionId ? await listMountedFileIds(context, sessionId) : undefined;
      const matchingIds = mountedIds?.filter((id) => ids?.includes(id) ?? true) ?? ids;
      const pageRequest = { ...pagination, limit: ids?.length ?? pagination.limit, ids: matchingIds };
      return serializePage(await listFiles(context.store, context.caller.tenant, pageRequest), serializeFile);
    },
  }),
  defineRoute({
    method: "GET",
    path: "files/:id",
    summary: "Get a file's metadata",
    response: fileResponseSchema,
    handler: async (context) => serializeFile(await requireFile(context)),
  }),
  defineRoute({
    method: "GET",
    path: "files/:id/content",
    summary: "Download a file",
    rawResponse: "bytes",
    handler: sendFileContent,
  }),
  defineRoute({
    method: "DELETE",
    path: "files/:id",
    summary: "Delete a file. Its content is kept for as long as a session needs it.",
    response: fileDeletedResponseSchema,
    async handler(context) {
      await deleteTenantFile(context);
      return { id: context.id, type: "file_deleted" };
    },
  }),
];
