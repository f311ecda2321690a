import { Berth } from "../client/client.ts";
import { ApiError } from "../core/errors.ts";
import { loadSettings } from "../platform/config/dev-state.ts";
import { getApiUrl } from "../platform/config/settings.ts";
import { getErrorCode } from "./errors.ts";

const LONG_RUNNING_RETRY_SECONDS = 60;

/** Creates a client from the settings. On the machine that runs `berth dev`, the API key comes from its state file. */
export function createApiClient(retrySeconds = 0): Berth {
  const settings = loadSettings();
  const apiKey = settings.BERTH_API_KEY;
  if (!apiKey) throw new ApiError("unavailable", "There is no API key. Set BERTH_API_KEY, or start berth dev.");
  return new Berth({ url: getApiUrl(settings), apiKey, retrySeconds });
}

/** Sends a cheap authenticated request, and throws if it fails. */
export async function pingApi(): Promise<void> {
  await createApiClient().listSessions(["queued"]).next();
}

/**
 * Creates a client for a long-running command. Fails immediately if the API is unreachable now; later requests are
 * retried, so the command survives a restart of the API.
 */
export async function connectWithRetry(): Promise<Berth> {
  await pingApi().catch((error) => {
    if (getErrorCode(error) === "unreachable") throw error;
  });
  return createApiClient(LONG_RUNNING_RETRY_SECONDS);
}
