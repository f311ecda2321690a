/** Compact forms of API error responses, for assertions. */
import type { ApiResponse } from "./api-client.ts";

/** Returns an error response as `[status, field, message]`. */
export const getErrorSummary = ({ status, body }: ApiResponse) => [
  status,
  body.error?.details.field,
  body.error?.message,
];

/** Formats a response as `STATUS ERROR_CODE: MESSAGE`, or as `STATUS` alone if it is not an error. */
export async function summarizeResponse(response: Promise<ApiResponse>): Promise<string> {
  const { status, body } = await response;
  return body.error?.details ? `${status} ${body.error.details.error_code}: ${body.error.message}` : `${status}`;
}
