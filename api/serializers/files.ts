import type { FileResponse } from "../../core/schemas/responses/files.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../core/timestamps.ts";
import type { FileRow } from "../../store/resources/files.ts";

export function serializeFile(file: FileRow): FileResponse {
  return {
    id: file.id,
    type: "file",
    filename: file.filename,
    mime_type: file.mime_type,
    size_bytes: file.size_bytes,
    created_at: formatTimestamp(file.created_at),
    expires_at: formatOptionalTimestamp(file.expires_at),
    downloadable: true,
  };
}
