/** Reads a multipart request that has one file, with text fields before or after it. */
import type { Multipart, MultipartFile } from "@fastify/multipart";
import type { FastifyRequest } from "fastify";
import { z } from "zod";
import { ApiError, createValidationError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import { validateInput } from "../../core/validation/validate.ts";
import { isStoreUnavailableError } from "../../store/database/open.ts";

/** A generous upper bound on the size of the boundaries and part headers. */
const MAX_MULTIPART_OVERHEAD_BYTES = 65_536;

const createTooLargeError = () => new ApiError("too_large", `file: must be at most ${MAX.uploadBytes} bytes`, "file");

export const createIncompleteUploadError = () => createValidationError("body", "ended before the end of the file");

/** Reads text fields into `fieldValues` up to the next file part. Returns that part, or undefined at the body's end. */
async function readUntilFilePart(
  parts: AsyncIterator<Multipart>,
  fieldSchemas: z.ZodRawShape,
  fieldValues: Record<string, unknown>,
): Promise<MultipartFile | undefined> {
  for (;;) {
    const { value: part } = await parts.next().catch((error: { code?: string }) => {
      if (error.code === "FST_REQ_FILE_TOO_LARGE") throw createTooLargeError();
      throw createValidationError("body", "must be multipart/form-data with one part, named file");
    });
    if (!part || (part.fieldname === "file" && part.type === "file")) return part;
    if (part.fieldname === "file") throw createValidationError("file", "must be sent as a file, with a filename");
    if (part.type === "file" || !Object.hasOwn(fieldSchemas, part.fieldname))
      throw createValidationError(part.fieldname.slice(0, 80), "is not a known field");
    fieldValues[part.fieldname] = part.value;
  }
}

/**
 * Passes the request's file part to `storeFile`, and returns its result. `storeFile` must consume the file and then
 * call `finishUpload` before it commits anything. `finishUpload` reads the rest of the body and returns the text
 * fields; it throws if the file was too large or the fields do not match `fieldSchemas`.
 */
export async function withUpload<Result, Fields extends z.ZodRawShape>(
  request: FastifyRequest,
  fieldSchemas: Fields,
  storeFile: (part: MultipartFile, finishUpload: () => Promise<z.output<z.ZodObject<Fields>>>) => Promise<Result>,
): Promise<Result> {
  if (Number(request.headers["content-length"]) > MAX.uploadBytes + MAX_MULTIPART_OVERHEAD_BYTES)
    throw createTooLargeError();
  const parts = request.parts();
  const fieldValues = {};
  const filePart = await readUntilFilePart(parts, fieldSchemas, fieldValues);
  if (!filePart) throw createValidationError("file", "is required");
  const finishUpload = async () => {
    filePart.file.resume();
    await readUntilFilePart(parts, fieldSchemas, fieldValues);
    if (filePart.file.truncated) throw createTooLargeError();
    return validateInput(z.object(fieldSchemas), fieldValues);
  };
  return storeFile(filePart, finishUpload).catch((error) => {
    // Every other error comes from the request stream.
    const isRaisedByServer = error instanceof ApiError || isStoreUnavailableError(error) || "syscall" in error;
    throw isRaisedByServer ? error : createIncompleteUploadError();
  });
}
