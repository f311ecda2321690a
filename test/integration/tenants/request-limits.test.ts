import { once } from "node:events";
import { request } from "node:http";
import { MAX } from "../../../core/limits.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { Installation } from "../../support/installation.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";

const MAX_REQUESTS_PER_SECOND = 10;

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.create({ BERTH_RATE_LIMIT: String(MAX_REQUESTS_PER_SECOND) });
  await berth.api.start();
});
afterAll(() => berth.destroy());

const createArray = (length, createItem) => Array.from({ length }, (_, index) => createItem(index));

test.each([
  ["processes", "config.limits.pids", 16_384, () => ({ config: { limits: { pids: 4_000_000 } } })],
  ["memory", "config.limits.memory", 2 ** 35, () => ({ config: { limits: { memory: "1TiB" } } })],
  ["JSON nesting", "body", MAX.nestingDepth, () => "[".repeat(5_000_000)],
  ["JSON values", "body", 200_000, () => `[${"0,".repeat(5_000_000)}0]`],
  ["steps", "config.setup_commands", MAX.listEntries, () => buildSessionRequest(Array(100_000).fill("true"))],
  [
    "command size",
    "config.setup_commands[0].command",
    MAX.commandBytes,
    () => buildSessionRequest(["x".repeat(MAX.commandBytes + 1)]),
  ],
  [
    "ports",
    "config.networking.allowed_hosts",
    MAX.ports,
    () => {
      const allowed_hosts = createArray(MAX.ports + 1, (index) => `a.test:${index + 1}`);
      return { config: { networking: { type: "limited", allowed_hosts } } };
    },
  ],
  [
    "confidential values",
    "config.env",
    MAX.confidentialBytes,
    () => buildSessionRequest(createArray(3, (index) => ({ command: "true", env: { A: `${index}`.repeat(100_000) } }))),
  ],
])("rejects a request over the limit on %s within 5 seconds", async (_, field, limit, buildBody) => {
  const body = buildBody();
  const startTimeMs = performance.now();
  const response = await berth.request("POST", "sessions", body);
  expect(getErrorSummary(response)).toEqual([400, field, expect.stringContaining(String(limit))]);
  expect(performance.now() - startTimeMs).toBeLessThan(5000);
});

test.each([
  ["sessions", "application/json", MAX.bodyBytes + 1],
  ["files", "multipart/form-data; boundary=x", MAX.uploadBytes + 2 ** 20],
])("rejects an oversized body for /v1/%s by its Content-Length alone", async (path, contentType, contentLength) => {
  const headers = { "x-api-key": berth.apiKey, "content-type": contentType, "content-length": contentLength };
  const clientRequest = request(`${berth.url}/v1/${path}`, { method: "POST", headers });
  clientRequest.flushHeaders();
  const [response] = await once(clientRequest, "response");
  clientRequest.destroy();
  expect(response.statusCode).toBe(413);
});

describe("a key that exceeds BERTH_RATE_LIMIT", () => {
  let limitedClient: Installation;
  let responses: ApiResponse[];
  let otherKeyResponse: ApiResponse;

  beforeAll(async () => {
    limitedClient = await withNewApiKey(berth, { owner: "limited" });
    const otherClient = await withNewApiKey(berth, { owner: "other" });
    responses = await Promise.all(
      createArray(30 * MAX_REQUESTS_PER_SECOND, () => limitedClient.request("GET", "vaults")),
    );
    otherKeyResponse = await otherClient.request("GET", "vaults");
  });

  test("is served up to the limit", () => {
    expect(responses.filter(({ status }) => status === 200).length).toBeGreaterThanOrEqual(MAX_REQUESTS_PER_SECOND);
  });

  test("gets 429 with the limit and Retry-After", () => {
    const { body, headers } = responses.find(({ status }) => status === 429);
    expect(body.error.message).toContain(`${MAX_REQUESTS_PER_SECOND} requests a second`);
    expect(headers.get("retry-after")).toBe("1");
  });

  test("does not affect another key", () => {
    expect(otherKeyResponse.status).toBe(200);
  });

  test("is served again later", async () => {
    await waitUntil("a request succeeds", () => limitedClient.call("GET", "vaults"));
  });
});
