/** The subcommands of `berth keys`. */
import type { ApiKey } from "../../core/schemas/responses/keys.ts";
import { createApiClient } from "../connect.ts";
import { formatTable } from "../output/format.ts";
import { type JsonOption, printJson, printLine } from "../output/print.ts";

export async function listKeysCommand({ json }: JsonOption): Promise<void> {
  const keys = await Array.fromAsync(createApiClient().listKeys());
  if (json) return printJson(keys);
  const rows = keys.map((key) => [
    key.id,
    key.tenant,
    key.owner,
    key.role,
    String(key.max_sessions ?? ""),
    `…${key.hint}`,
    key.revoked_at ?? "",
  ]);
  printLine(formatTable([["KEY", "TENANT", "OWNER", "ROLE", "MAX SESSIONS", "SUFFIX", "REVOKED"], ...rows]));
}

/** Creates an API key. Prints only the secret to stdout, for scripts. */
export async function createKeyCommand(
  owner: string,
  { json, tenant, role, maxSessions }: JsonOption & { tenant?: string; role?: ApiKey["role"]; maxSessions?: number },
): Promise<void> {
  const apiKey = await createApiClient().createKey({ owner, tenant, role, max_sessions: maxSessions });
  if (json) return printJson(apiKey);
  process.stderr.write(`Created ${apiKey.id} for ${owner} in tenant ${apiKey.tenant}. The key is shown only once:\n`);
  printLine(apiKey.key);
}

export async function revokeKeyCommand(keyId: string, { json }: JsonOption): Promise<void> {
  const apiKey = await createApiClient().revokeKey(keyId);
  if (json) printJson(apiKey);
  else printLine(`${apiKey.id} is revoked`);
}

export async function reencryptValuesCommand({ json }: JsonOption): Promise<void> {
  const result = await createApiClient().reencrypt();
  if (json) return printJson(result);
  printLine(`Re-encrypted ${result.reencrypted} values. All values now use the first key of BERTH_ENCRYPTION_KEYS.`);
}
