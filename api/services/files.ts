/** The operations on uploaded files that both dialects share. */
import { z } from "zod";
import { getOwnership } from "../../core/auth/access-control.ts";
import {
  createFile,
  deleteFile,
  type FileOptions,
  type FileRow,
  findFiles,
  openFileStream,
} from "../../store/resources/files.ts";
import { assertCanModify, requireFound } from "../http/assertions.ts";
import { createNumberParam } from "../http/query-params.ts";
import type { RouteContext } from "../http/route.ts";
import { withUpload } from "../http/uploads.ts";

const MAX_FILENAME_LENGTH = 255;

/** A file's time to live, from one hour to 90 days. */
export const fileTtlSecondsSchema = createNumberParam(z.int().min(3600).max(7_776_000));

/** Returns the tenant's file that the path names, or throws 404. */
export const requireFile = async ({ store, caller, id }: RouteContext) =>
  requireFound((await findFiles(store, caller.tenant, [id]))[0], "file", id);

/** Stores the request's multipart file. `getFileOptions` receives the text fields, validated by `fieldSchemas`. */
export function uploadFile<Fields extends z.ZodRawShape>(
  { store, caller, request }: RouteContext,
  fieldSchemas: Fields,
  getFileOptions: (fields: z.output<z.ZodObject<Fields>>) => FileOptions,
): Promise<FileRow> {
  return withUpload(request, fieldSchemas, ({ filename, mimetype, file }, finishUpload) => {
    const fileInfo = {
      ...getOwnership(caller),
      filename: (filename || "file").slice(0, MAX_FILENAME_LENGTH),
      mime_type: mimetype,
    };
    return createFile(store, fileInfo, file, async () => getFileOptions(await finishUpload()));
  });
}

/** Streams the content of the file that the path names. */
export async function sendFileContent(context: RouteContext) {
  const file = await requireFile(context);
  // Content-Length is omitted, so that the client sees an incomplete response if the final integrity check fails.
  return context.reply.type("application/octet-stream").send(openFileStream(context.store, file));
}

/** Deletes the file that the path names, if the caller owns it or is an admin. */
export async function deleteTenantFile(context: RouteContext): Promise<void> {
  const file = await requireFile(context);
  assertCanModify(context.caller, file);
  await deleteFile(context.store, file.id);
}
