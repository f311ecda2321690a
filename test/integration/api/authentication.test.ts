import { NATIVE_ROUTES } from "../../../api/routes/index.ts";
import { Installation } from "../../support/installation.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
});
afterAll(() => berth.destroy());

const getStatus = async (path, headers = {}) => (await fetch(berth.url + path, { headers })).status;

test("accepts an API key as a bearer token", async () => {
  expect(await getStatus("/v1/sessions", { authorization: `Bearer ${berth.apiKey}` })).toBe(200);
});

test("accepts an API key in x-api-key", async () => {
  expect(await getStatus("/v1/sessions", { "x-api-key": berth.apiKey })).toBe(200);
});

test.each([
  ["a missing", () => ({})],
  ["an empty", () => ({ "x-api-key": "" })],
  ["an invalid", () => ({ authorization: `Bearer ${berth.apiKey}x` })],
])("rejects %s API key on every route", async (_, buildHeaders) => {
  for (const { method, path } of [...NATIVE_ROUTES, { method: "GET", path: "no/such/route" }]) {
    const response = await fetch(`${berth.url}/v1/${path}`, { method, headers: buildHeaders() });
    expect([path, response.status]).toEqual([path, 401]);
    expect(await response.json()).toMatchObject({ type: "error", error: { type: "authentication_error" } });
  }
});

test.each(["/healthz", "/readyz"])("requires no API key for %s", async (path) => {
  expect(await getStatus(path)).toBe(200);
});
