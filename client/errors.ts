import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import type { z } from "zod";
import type { ApiErrorCode } from "../core/errors.ts";
import type { errorResponseSchema } from "../core/schemas/responses/errors.ts";

/** The API rejected a request or, if `code` is `unreachable`, did not respond. */
export class BerthError extends Error {
  override readonly name = "BerthError";
  readonly code: ApiErrorCode | "unreachable";
  /** The request field that caused the error, if there is one. */
  readonly field?: string;

  constructor(code: ApiErrorCode | "unreachable", message: string, field?: string) {
    super(message);
    this.code = code;
    this.field = field;
  }
}

/** Reads an error response. One that is not in Berth's format, such as a proxy's, gets the code `unreachable`. */
export async function parseErrorResponse(response: IncomingMessage): Promise<BerthError> {
  const body = (await json(response).catch(() => null)) as Partial<z.output<typeof errorResponseSchema>> | null;
  const error = body?.error;
  if (!error?.details)
    return new BerthError("unreachable", `The response, with status ${response.statusCode}, is not from Berth.`);
  return new BerthError(error.details.error_code, error.message, error.details.field);
}
