import { z } from "zod";
import { createValidationError } from "../../core/errors.ts";
import { fileFields } from "../../core/schemas/processes.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { fileEntryResponseSchema, fileWrittenResponseSchema } from "../../core/schemas/responses/files.ts";
import { defineRoute } from "../http/route.ts";
import { listSandboxFiles, readSandboxFile, writeSandboxFile } from "../services/agent/files.ts";

export const sessionFileRoutes = [
  defineRoute({
    method: "GET",
    path: "sessions/:id/files",
    access: "read_file",
    summary: "Read a file, list a directory, or download a directory as a tar archive",
    query: { path: fileFields.path, format: z.enum(["raw", "list", "tar"]).default("raw") },
    response: createPageSchema(fileEntryResponseSchema),
    rawResponse: "bytes",
    async handler(context) {
      const { path, format } = context.query;
      if (format === "list") return { data: await listSandboxFiles(context, path), next_page: null };
      const content = await readSandboxFile(context, path, format === "tar");
      return context.reply.type(format === "tar" ? "application/x-tar" : "application/octet-stream").send(content);
    },
  }),
  defineRoute({
    method: "PUT",
    path: "sessions/:id/files",
    access: "write_file",
    summary: "Write a file, or extract a tar archive into a directory",
    query: { ...fileFields, format: z.enum(["raw", "tar"]).default("raw") },
    documentedBody: "bytes",
    response: fileWrittenResponseSchema,
    handler(context) {
      const { path, mode, format } = context.query;
      if (format === "tar" && mode !== undefined)
        throw createValidationError("mode", "does not apply to a tar, which has its own modes");
      return writeSandboxFile(context, { path, mode, isTar: format === "tar" }, context.request.raw);
    },
  }),
];
