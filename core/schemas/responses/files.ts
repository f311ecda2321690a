/** Uploaded files, and files inside a sandbox. */
import { z } from "zod";
import { createIdentityFields, timestampSchema } from "./common.ts";

export const fileResponseSchema = z
  .strictObject({
    ...createIdentityFields("file"),
    filename: z.string(),
    mime_type: z.string(),
    size_bytes: z.int(),
    created_at: timestampSchema,
    expires_at: timestampSchema.nullable(),
    downloadable: z.boolean(),
  })
  .meta({ id: "File" });

export type FileResponse = z.output<typeof fileResponseSchema>;

export const fileDeletedResponseSchema = z.strictObject(createIdentityFields("file_deleted"));

/** One entry of a directory in a sandbox. */
export const fileEntryResponseSchema = z
  .strictObject({
    name: z.string(),
    type: z.enum(["file", "directory", "symlink", "other"]),
    size_bytes: z.int(),
    mode: z.string(),
    modified_at: timestampSchema,
  })
  .meta({ id: "FileEntry" });

export type FileEntry = z.output<typeof fileEntryResponseSchema>;

export const fileWrittenResponseSchema = z.strictObject({ path: z.string(), size_bytes: z.int() });

export type FileWrittenResponse = z.output<typeof fileWrittenResponseSchema>;
