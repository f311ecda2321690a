import { z } from "zod";
import { createValidationError } from "../../../core/errors.ts";
import { createLineSchema } from "../../../core/schemas/fields.ts";
import { INFERENCE_UNSUPPORTED_MESSAGE } from "../../../core/schemas/requests.ts";
import { listFiles } from "../../../store/resources/files.ts";
import { defineRoute } from "../../http/route.ts";
import {
  deleteTenantFile,
  fileTtlSecondsSchema,
  requireFile,
  sendFileContent,
  uploadFile,
} from "../../services/files.ts";
import { buildListQuery } from "../request-schemas.ts";
import { createOpenAiListSchema, openAiFileDeletedSchema, openAiFileSchema } from "../response-schemas.ts";
import { serializeOpenAiFile, serializeOpenAiList } from "../serializers.ts";

const uploadFields = {
  purpose: z.enum(["user_data", "assistants"], {
    error: `must be user_data or assistants. ${INFERENCE_UNSUPPORTED_MESSAGE}.`,
  }),
  "expires_after[anchor]": z.literal("created_at").optional(),
  "expires_after[seconds]": fileTtlSecondsSchema.optional(),
};

export const openAiFileRoutes = [
  defineRoute({
    method: "POST",
    path: "files",
    summary: "Upload a file",
    documentedBody: { upload: uploadFields },
    response: openAiFileSchema,
    async handler(context) {
      const file = await uploadFile(context, uploadFields, (fields) => {
        const { purpose, "expires_after[anchor]": anchor, "expires_after[seconds]": ttlSeconds } = fields;
        if (anchor && !ttlSeconds) throw createValidationError("expires_after[seconds]", "is required");
        return { purpose, ttlSeconds };
      });
      return serializeOpenAiFile(file);
    },
  }),
  defineRoute({
    method: "GET",
    path: "files",
    summary: "List the tenant's files",
    query: { ...buildListQuery(10_000), purpose: createLineSchema(64).optional() },
    response: createOpenAiListSchema(openAiFileSchema),
    handler: async ({ store, caller, query }) =>
      serializeOpenAiList(await listFiles(store, caller.tenant, { ...query, page: query.after }), serializeOpenAiFile),
  }),
  defineRoute({
    method: "GET",
    path: "files/:id",
    summary: "Get a file's name and size",
    response: openAiFileSchema,
    handler: async (context) => serializeOpenAiFile(await requireFile(context)),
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
    summary: "Delete a file",
    response: openAiFileDeletedSchema,
    async handler(context) {
      await deleteTenantFile(context);
      return { id: context.id, object: "file", deleted: true };
    },
  }),
];
