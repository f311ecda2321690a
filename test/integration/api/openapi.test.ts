/** The OpenAPI document and its reference page. Neither requires an API key. */
import { OPENAI_ROUTES } from "../../../api/openai/routes/index.ts";
import { NATIVE_ROUTES } from "../../../api/routes/index.ts";
import type { ApiResponse } from "../../support/api-client.ts";
import { Installation } from "../../support/installation.ts";

let berth: Installation;
let document: ApiResponse["body"];

beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
  document = await (await fetch(`${berth.url}/v1/openapi.json`)).json();
});
afterAll(() => berth.destroy());

const getBodySchema = (path: string) => document.paths[path].post.requestBody.content["application/json"].schema;

describe("the OpenAPI document", () => {
  test("has one operation with a unique ID for each route", () => {
    const operations = Object.values<object>(document.paths).flatMap(Object.values);
    const routes = [...NATIVE_ROUTES, ...OPENAI_ROUTES];
    expect(operations.map(({ summary }) => summary).sort()).toEqual(routes.map(({ summary }) => summary).sort());
    expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(routes.length);
  });

  test("contains exactly the components that it references", () => {
    const references = JSON.stringify(document).matchAll(/"\$ref":"([^"]*)"/g);
    const componentPaths = Object.keys(document.components.schemas).map((name) => `#/components/schemas/${name}`);
    expect(new Set(references.map(([, path]) => path))).toEqual(new Set(componentPaths));
  });

  test("describes a numeric query parameter by its parsed type", () => {
    expect(document.paths["/v1/sessions/{session_id}"].get.parameters).toMatchObject([
      { name: "wait", in: "query", required: false, schema: { type: "number", maximum: 3600, default: 0 } },
      { name: "session_id", in: "path", required: true },
    ]);
  });

  test("gives an object parameter the deepObject style", () => {
    expect(document.paths["/v1/sessions"].get.parameters).toContainEqual(
      expect.objectContaining({ name: "created_at", style: "deepObject", explode: true }),
    );
  });

  test("requires a body only where an empty one is invalid", () => {
    expect(document.paths["/v1/sessions"].post.requestBody.required).toBe(true);
    expect(document.paths["/v1/sessions/{session_id}/tokens"].post.requestBody.required).toBe(false);
  });

  test("references shared request schemas as components", () => {
    expect(getBodySchema("/v1/sessions").properties.config.anyOf).toContainEqual({
      $ref: "#/components/schemas/ConfigInput",
    });
  });

  test("omits unsupported request fields", () => {
    const fieldNames = Object.keys(getBodySchema("/v1/sessions").properties);
    expect(fieldNames).toContain("title");
    expect(fieldNames).not.toContain("budget");
  });

  test("describes a setup step as a string or an object", () => {
    expect(document.components.schemas.SetupStepInput.anyOf).toMatchObject([
      { type: "string" },
      { required: ["command"] },
    ]);
  });

  test("allows unknown fields in a response but not in a request", () => {
    expect(document.components.schemas.Session).not.toHaveProperty("additionalProperties");
    expect(document.components.schemas.ConfigInput.additionalProperties).toBe(false);
  });
});

describe("the reference page", () => {
  test("loads its scripts and styles from the API's origin", async () => {
    const html = await (await fetch(`${berth.url}/docs`)).text();
    const assetUrls = [...html.matchAll(/(?:src|href)="([^"]*)"/g)].map(([, url]) => new URL(url, berth.url));
    expect(assetUrls.map(({ pathname }) => pathname)).toContain("/docs/static/swagger-ui-bundle.js");
    for (const url of assetUrls) {
      expect(url.origin).toBe(berth.url);
      const response = await fetch(url);
      await response.arrayBuffer();
      expect([url.pathname, response.status]).toEqual([url.pathname, 200]);
    }
  });

  test("has a content security policy that allows no other origin", async () => {
    const policy = (await fetch(`${berth.url}/docs`)).headers.get("content-security-policy") ?? "";
    const sources = policy.split("; ").flatMap((directive) => directive.split(" ").slice(1));
    expect(policy).toContain("default-src 'none'");
    expect(new Set(sources)).toEqual(new Set(["'none'", "'self'", "'unsafe-inline'", "data:"]));
  });

  test("displays the same document", async () => {
    expect(await (await fetch(`${berth.url}/docs/json`)).json()).toEqual(document);
  });

  test("does not make other paths under /docs public", async () => {
    expect((await fetch(`${berth.url}/docs/unknown`)).status).toBe(401);
  });
});
