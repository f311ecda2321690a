/** Serves the OpenAPI document, and Swagger UI as its reference page. */
import swagger from "@fastify/swagger";
import swaggerUi from "@fastify/swagger-ui";
import type { FastifyInstance } from "fastify";
import { buildSwaggerOptions } from "./openapi-document.ts";

const DOCUMENT_PATH = "/v1/openapi.json";
const PAGE_PATH = "/docs";

/** Makes the browser block every request to another origin. Swagger UI needs inline styles and `data:` images. */
const PAGE_CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "frame-ancestors 'none'",
].join("; ");

/** Returns true for the route patterns of the document, the page and the page's assets. They require no API key. */
export const isApiReferenceRoute = (routePath: string) =>
  routePath === DOCUMENT_PATH || routePath === PAGE_PATH || routePath.startsWith(`${PAGE_PATH}/`);

/** Registers the document and the page. Call it before the routes that the document describes are registered. */
export async function registerApiReference(app: FastifyInstance): Promise<void> {
  await app.register(swagger, buildSwaggerOptions());
  await app.register(swaggerUi, {
    routePrefix: PAGE_PATH,
    staticCSP: PAGE_CONTENT_SECURITY_POLICY,
    theme: { title: "Berth API" },
    uiConfig: { layout: "BaseLayout" },
  });
  // The route is public and not rate-limited, so the document is serialized only once, on the first request.
  let serializedDocument: Buffer | undefined;
  app.get(DOCUMENT_PATH, async (_request, reply) => {
    serializedDocument ??= Buffer.from(JSON.stringify(app.swagger()));
    return reply.type("application/json").send(serializedDocument);
  });
}
