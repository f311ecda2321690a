/** The HTTP request of one delivery attempt: a POST that is signed according to the Standard Webhooks specification. */
import { createHmac } from "node:crypto";
import { request as httpRequest, type RequestOptions } from "node:http";
import { request as httpsRequest } from "node:https";
import type { Settings } from "../../platform/config/settings.ts";
import { BLOCKED_ADDRESS_REASON, resolveWebhookAddresses } from "../../platform/network/webhook-addresses.ts";
import { WEBHOOK_SECRET_PREFIX } from "../../store/webhooks/webhooks.ts";

export const WEBHOOK_TIMEOUT_SECONDS = 10;

/** Returns the value of the `webhook-signature` header. */
export function signWebhook(secret: string, id: string, timestampSeconds: number, body: string): string {
  const key = Buffer.from(secret.slice(WEBHOOK_SECRET_PREFIX.length), "base64");
  return `v1,${createHmac("sha256", key).update(`${id}.${timestampSeconds}.${body}`).digest("base64")}`;
}

/**
 * Sends a delivery and returns the response status, without reading the body. Error messages are safe to show to the
 * webhook's owner.
 */
export async function postWebhook(
  target: { url: string; secret: string },
  { id, payload }: { id: string; payload: string },
  settings: Settings,
): Promise<number> {
  const url = new URL(target.url);
  const addresses = await resolveWebhookAddresses(url, settings);
  if (addresses.length === 0) throw new Error(`the host has ${BLOCKED_ADDRESS_REASON}`);
  const timestampSeconds = Math.floor(Date.now() / 1000);
  const signal = AbortSignal.timeout(WEBHOOK_TIMEOUT_SECONDS * 1000);
  const options: RequestOptions & { autoSelectFamily: true } = {
    method: "POST",
    headers: {
      "content-type": "application/json",
      "user-agent": "Berth",
      "webhook-id": id,
      "webhook-timestamp": timestampSeconds,
      "webhook-signature": signWebhook(target.secret, id, timestampSeconds, payload),
    },
    // Opens a new connection to the validated addresses, so that a second DNS lookup cannot return a blocked one.
    agent: false,
    autoSelectFamily: true,
    lookup: (_host, _options, callback) =>
      setImmediate(
        callback,
        null,
        addresses.map((address) => ({ address, family: 4 })),
      ),
    signal,
  };
  return new Promise((resolve, reject) => {
    const request = (url.protocol === "https:" ? httpsRequest : httpRequest)(url, options, (response) => {
      resolve(response.statusCode ?? 0);
      response.destroy();
    });
    const rejectWithCause = (cause: string) =>
      reject(new Error(signal.aborted ? `no response within ${WEBHOOK_TIMEOUT_SECONDS} seconds` : cause));
    request.on("error", ({ code }: NodeJS.ErrnoException) => rejectWithCause(`the connection failed (${code})`));
    request.on("close", () => rejectWithCause("the connection closed without a response"));
    request.end(payload);
  });
}
