import { z } from "zod";
import { createValidationError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import { createLineSchema } from "../../core/schemas/fields.ts";
import { resourceSchema } from "../../core/schemas/resources.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import {
  sessionResourceDeletedResponseSchema,
  sessionResourceResponseSchema,
} from "../../core/schemas/responses/resources.ts";
import { replaceRepositoryToken } from "../../store/sessions/session-resources.ts";
import { paginationParams } from "../http/query-params.ts";
import { defineRoute } from "../http/route.ts";
import { takePage } from "../serializers/common.ts";
import { serializeSessionResource } from "../serializers/sessions.ts";
import {
  addFileResource,
  listSessionResources,
  removeFileResource,
  requireSessionResource,
} from "../services/session-resources.ts";

const [fileResourceSchema] = resourceSchema.options;

export const sessionResourceRoutes = [
  defineRoute({
    method: "GET",
    path: "sessions/:id/resources",
    summary: "List a session's resources",
    query: { limit: paginationParams.limit.default(MAX.pageSize), page: paginationParams.page },
    response: createPageSchema(sessionResourceResponseSchema),
    async handler(context) {
      const { limit, page } = context.query;
      // The cursor is a resource ID, whose third part is the resource's index.
      const afterIndex = page ? Number(page.split("_")[2]) : -1;
      const remainingResources = (await listSessionResources(context)).filter(({ index }) => index > afterIndex);
      return takePage(remainingResources.map(serializeSessionResource), limit);
    },
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id/resources",
    summary: "Add a file to a session, after waiting for its setup to end",
    body: fileResourceSchema,
    response: sessionResourceResponseSchema,
    handler: async (context) => serializeSessionResource(await addFileResource(context, context.body)),
  }),
  defineRoute({
    method: "GET",
    path: "sessions/:id/resources/:childId",
    summary: "Get one of a session's resources",
    response: sessionResourceResponseSchema,
    handler: async (context) => serializeSessionResource(await requireSessionResource(context)),
  }),
  defineRoute({
    method: "POST",
    path: "sessions/:id/resources/:childId",
    summary: "Replace the token with which a repository is cloned, for a retry or a recreated sandbox",
    body: z.strictObject({ authorization_token: createLineSchema(8192) }),
    response: sessionResourceResponseSchema,
    async handler(context) {
      const { store, id, body } = context;
      const resource = await requireSessionResource(context);
      const isReplaced = await replaceRepositoryToken(store, id, resource, body.authorization_token);
      if (!isReplaced)
        throw createValidationError(
          "authorization_token",
          "applies only to a repository in the session's own resources",
        );
      return serializeSessionResource(await requireSessionResource(context));
    },
  }),
  defineRoute({
    method: "DELETE",
    path: "sessions/:id/resources/:childId",
    summary: "Remove a file resource from the sandbox",
    response: sessionResourceDeletedResponseSchema,
    async handler(context) {
      const resource = await requireSessionResource(context);
      const { id, type } = resource;
      if (type !== "file")
        throw createValidationError("type", `only a file can be removed from a session, and ${id} is a ${type}`);
      await removeFileResource(context, resource);
      return { id, session_resource_id: id, type: "session_resource_deleted" };
    },
  }),
];
