import Anthropic from "@anthropic-ai/sdk";
import type { ApiClient } from "../../support/api-client.ts";

/** Returns the `beta` namespace of an Anthropic client that has the URL and API key of `berth`. */
export const createAnthropicClient = ({ url, apiKey }: ApiClient) =>
  new Anthropic({ baseURL: url, apiKey, authToken: null }).beta;

/** Returns the IDs on all pages of an SDK list. */
export const collectIds = (items: AsyncIterable<{ id: string }>) => Array.fromAsync(items, ({ id }) => id);

/** Builds a `toMatchObject` pattern for an SDK error whose message contains `messagePart`. */
export const matchSdkError = (status: number, messagePart: string) => ({
  status,
  message: expect.stringContaining(messagePart),
});
