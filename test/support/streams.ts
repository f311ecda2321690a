import type { ApiClient } from "./api-client.ts";

/**
 * Sends a GET request to `/v1/${path}` and reads the response in the background. `text` is the body received so far.
 * `completeText` resolves with the whole body, and rejects if the response is truncated.
 */
export async function openStream(berth: ApiClient, path: string, headers: Record<string, string> = {}) {
  const response = await fetch(`${berth.url}/v1/${path}`, { headers: { "x-api-key": berth.apiKey, ...headers } });
  let text = "";
  async function readBody(): Promise<string> {
    for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) text += chunk;
    return text;
  }
  return {
    contentType: response.headers.get("content-type"),
    completeText: readBody(),
    get text() {
      return text;
    },
  };
}

export type ResponseStream = Awaited<ReturnType<typeof openStream>>;

/** Matches the error with which `fetch` rejects the body of a response that the server closes before its end. */
export const TRUNCATED_RESPONSE_ERROR = { name: "TypeError", message: "terminated" };
