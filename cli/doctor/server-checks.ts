/** The checks of `berth doctor` that send requests to the API. */
import type { Session } from "../../client/client.ts";
import { getApiUrl, type Settings } from "../../platform/config/settings.ts";
import { createApiClient, pingApi } from "../connect.ts";
import { getErrorCode } from "../errors.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { formatCount, formatElapsedTime } from "../output/format.ts";
import { type CheckResult, createFailedResult, createPassedResult, runCheck } from "./check.ts";

const API_TIMEOUT_MS = 5000;
const TRIAL_CHECK_NAME = "Trial session";
const TRIAL_TIMEOUT_SECONDS = 30;
const WORKER_REMEDIATION =
  "Start berth worker with the API's settings. Its log shows whether it is waiting for Temporal or Docker.";

const REMEDIATION_BY_ERROR_CODE: Record<string, string> = {
  image_unavailable: "Run berth setup on the engine's machine, or set BERTH_DEFAULT_IMAGE to another image.",
  gateway_unavailable: "Run berth setup on the engine's machine. The gateway requires an engine that runs as root.",
  limit_unenforceable: "Use an engine whose cgroups limit CPU, memory and pids; docker info lists the missing limits.",
};

/** Checks that the API passes its readiness check. */
export async function checkApi(settings: Settings): Promise<CheckResult> {
  const url = getApiUrl(settings);
  const responseOrCause = await fetch(`${url}/readyz`, { signal: AbortSignal.timeout(API_TIMEOUT_MS) }).catch((error) =>
    String(error.cause?.code ?? error.cause?.message ?? error.message),
  );
  if (typeof responseOrCause === "string") {
    const remediation = settings.BERTH_URL
      ? "Check BERTH_URL, and that berth api is running at that address."
      : "Start berth dev, or set BERTH_URL.";
    return createFailedResult("API", `no response from ${url} (${responseOrCause})`, remediation);
  }
  const { ok, status } = responseOrCause;
  if (ok) return createPassedResult("API", url);
  if (status === 503) {
    const remediation = "The API is shutting down, or cannot use its database. See its log.";
    return createFailedResult("API", `${url} is not ready`, remediation);
  }
  const remediation = "Check BERTH_PORT, or BERTH_URL, which must not end in /v1.";
  return createFailedResult("API", `the server at ${url} is not Berth (status ${status})`, remediation);
}

/** Checks that the API accepts the API key. */
export function checkApiKey(): Promise<CheckResult> {
  const remediation = "Set BERTH_API_KEY to a key from berth keys create, or unset it to use the key of berth dev.";
  return runCheck("API key", remediation, async () => {
    await pingApi();
    return "accepted";
  });
}

/**
 * Checks that an active host has free capacity. Returns undefined if the key may not list hosts, which requires an
 * operator; the trial session then detects the same problems.
 */
export async function checkHosts(): Promise<CheckResult | undefined> {
  const hosts = await createApiClient()
    .listHosts()
    .catch((error) => {
      if (getErrorCode(error) !== "forbidden") throw error;
    });
  if (!hosts) return undefined;
  const onlineHosts = hosts.filter((host) => host.online);
  if (onlineHosts.length === 0) return createFailedResult("Hosts", "no host is online", WORKER_REMEDIATION);
  const activeHosts = onlineHosts.filter(({ state }) => state === "active");
  if (activeHosts.length === 0)
    return createFailedResult("Hosts", "all hosts are cordoned or draining", "Run berth hosts uncordon HOST.");
  const freeCapacity = activeHosts.reduce((sum, { capacity, sandboxes }) => sum + Math.max(0, capacity - sandboxes), 0);
  if (freeCapacity === 0) {
    const remediation = "Terminate sessions with berth rm, or raise BERTH_MAX_SANDBOXES.";
    return createFailedResult("Hosts", "all hosts are at capacity", remediation);
  }
  return createPassedResult(
    "Hosts",
    `${formatCount(onlineHosts.length, "host")} online, free capacity ${freeCapacity}`,
  );
}

function evaluateTrialSession({ phase, error, queued_reason, created_at, ready_at, steps }: Session): CheckResult {
  if (phase === "ready")
    return createPassedResult(TRIAL_CHECK_NAME, `ready after ${formatElapsedTime(created_at, ready_at)}`);
  if (error) {
    const remediation = REMEDIATION_BY_ERROR_CODE[error.code] ?? "See the worker's log.";
    return createFailedResult(TRIAL_CHECK_NAME, error.message, remediation);
  }
  const runningStep = steps.find(({ state }) => state === "running");
  const progress = runningStep ? `at "${runningStep.name}"` : phase;
  return createFailedResult(
    TRIAL_CHECK_NAME,
    queued_reason ?? `still ${progress} after ${TRIAL_TIMEOUT_SECONDS} s`,
    runningStep ? "If the image is being pulled, try again when the pull has finished." : WORKER_REMEDIATION,
  );
}

/** Checks that a minimal session becomes ready, and then terminates it. */
export async function checkTrialSession(): Promise<CheckResult> {
  const berth = createApiClient();
  const signal = createInterruptSignal();
  const body = { title: "berth doctor", config: { setup_commands: ["true"] }, ttl_seconds: 10 * TRIAL_TIMEOUT_SECONDS };
  const creation = await runCheck(
    TRIAL_CHECK_NAME,
    "See the API's log.",
    async () => (await berth.createSession(body)).id,
  );
  if (!creation.ok) return creation;
  const { detail: sessionId } = creation;
  await using sandbox = berth.sandbox(sessionId);
  return evaluateTrialSession(await sandbox.get({ wait: TRIAL_TIMEOUT_SECONDS, signal }));
}
