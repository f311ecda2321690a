import type { ApiClient } from "./api-client.ts";

/**
 * Creates an API key and returns a view of `berth` whose requests authenticate with it. `keyFields` is the body of
 * `POST /v1/keys`.
 */
export async function withNewApiKey<Client extends ApiClient>(
  berth: Client,
  keyFields: object,
): Promise<Client & { keyId: string }> {
  const { id, key } = await berth.call("POST", "keys", keyFields);
  return Object.assign(Object.create(berth), { apiKey: key, keyId: id });
}
