import type { ApiKey } from "../../core/schemas/responses/keys.ts";
import { formatOptionalTimestamp, formatTimestamp } from "../../core/timestamps.ts";
import type { KeyRow } from "../../store/auth/api-keys.ts";

export function serializeApiKey({ id, hash: _hash, created_at, revoked_at, ...fields }: KeyRow): ApiKey {
  return {
    id,
    type: "key",
    ...fields,
    created_at: formatTimestamp(created_at),
    revoked_at: formatOptionalTimestamp(revoked_at),
  };
}
