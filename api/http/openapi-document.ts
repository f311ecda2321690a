/** Tells `@fastify/swagger` how to generate the OpenAPI document from the route definitions. */
import { readFileSync } from "node:fs";
import { findPackageJSON } from "node:module";
import type { FastifyDynamicSwaggerOptions, SwaggerTransform, SwaggerTransformObject } from "@fastify/swagger";
import { z } from "zod";
import { OPENAI_DIALECT } from "./dialects.ts";
import { idempotencyHeaderSchema } from "./idempotency.ts";
import {
  buildComponentSchemas,
  convertRequestSchemas,
  convertResponseSchemas,
  convertTextFields,
} from "./openapi-schemas.ts";
import type { Route, RouteAccess } from "./route.ts";
import type { MountedRoute } from "./route-registration.ts";

const JSON_MEDIA_TYPE = "application/json";
const BINARY_MEDIA_TYPE = "application/octet-stream";
const BINARY_JSON_SCHEMA = { type: "string", contentMediaType: BINARY_MEDIA_TYPE } as const;

const RAW_RESPONSE_CONTENT = {
  text: { "text/plain": { schema: z.string() } },
  events: { "text/event-stream": { schema: z.string() } },
  bytes: { [BINARY_MEDIA_TYPE]: { schema: z.string().meta({ contentMediaType: BINARY_MEDIA_TYPE }) } },
  "json-rpc": { [JSON_MEDIA_TYPE]: { schema: z.looseObject({}) } },
};

/** Marks an operation whose body is optional, until `completeDocument` has processed it. */
const OPTIONAL_BODY_EXTENSION = "x-optional-body";

function describeAccess(access: RouteAccess): string {
  if (access === "key") return "Requires an API key.";
  if (access === "admin" || access === "operator") return `Requires an ${access}'s API key.`;
  return `Requires an API key, or a session token${access === "any_tool" ? "" : ` with the tool ${access}`}.`;
}

/** Names each path parameter after its collection: `vaults/:id` becomes `vaults/:vault_id`. */
const namePathParams = (path: string) =>
  path.replace(/(\w+)\/:\w+/g, (_, plural: string) => `${plural}/:${plural.replace(/(?<=ss)es$|s$/, "")}_id`);

/** Returns an ID such as `get_sessions_one_events`, or `openai_post_files` in the OpenAI dialect. */
function buildOperationId({ dialect, route }: MountedRoute): string {
  const words = [route.method.toLowerCase(), ...route.path.replace(/:\w+/g, "one").split(/\W/)];
  return (dialect === OPENAI_DIALECT ? ["openai", ...words] : words).join("_");
}

/** Returns a route's responses by status, with zod schemas. */
function buildResponses({ dialect, route: { response, rawResponse } }: MountedRoute) {
  const error = { description: "An error", content: { [JSON_MEDIA_TYPE]: { schema: dialect.errorSchema } } };
  if (rawResponse === "websocket") return { 101: z.null().describe("A WebSocket"), default: error };
  const content = {
    ...(response && { [JSON_MEDIA_TYPE]: { schema: response } }),
    ...(rawResponse && rawResponse !== "none" && RAW_RESPONSE_CONTENT[rawResponse]),
  };
  return { ...(Object.keys(content).length > 0 && { 200: { description: "Success", content } }), default: error };
}

/** Returns the JSON Schema and media type of a body that is not JSON. */
function describeRawBody({ documentedBody }: Route) {
  if (documentedBody === "bytes") return { body: BINARY_JSON_SCHEMA, consumes: [BINARY_MEDIA_TYPE] };
  if (!documentedBody || !("upload" in documentedBody)) return undefined;
  const { properties, required } = convertTextFields(documentedBody.upload);
  return {
    body: { type: "object", properties: { file: BINARY_JSON_SCHEMA, ...properties }, required: ["file", ...required] },
    consumes: ["multipart/form-data"],
  };
}

const describeOperation: SwaggerTransform = (input) => {
  const mountedRoute = input.route.config?.mountedRoute;
  if (!mountedRoute) return { schema: { hide: true }, url: input.url };
  const { dialect, route } = mountedRoute;
  const body =
    typeof route.documentedBody === "object" && "json" in route.documentedBody ? route.documentedBody.json : route.body;
  const headers = route.idempotent && idempotencyHeaderSchema;
  return {
    url: dialect.prefix + namePathParams(route.path),
    schema: {
      operationId: buildOperationId(mountedRoute),
      summary: route.summary,
      description: describeAccess(route.access),
      tags: [dialect === OPENAI_DIALECT ? "openai" : route.path.replace(/\/.*/, "")],
      querystring: route.query && convertTextFields(route.query),
      ...convertRequestSchemas({ ...input, schema: { body, headers } }).schema,
      ...describeRawBody(route),
      ...(body?.safeParse({}).success && { [OPTIONAL_BODY_EXTENSION]: true }),
      ...convertResponseSchemas({ ...input, schema: { response: buildResponses(mountedRoute) } }).schema,
    },
  };
};

/** The parts of a generated operation that `completeDocument` changes. */
interface GeneratedOperation {
  parameters?: { schema: { type?: string }; style?: string; explode?: boolean }[];
  requestBody?: { required: boolean };
  [OPTIONAL_BODY_EXTENSION]?: true;
}

/** Adds the components, and what `@fastify/swagger` has no option for: optional bodies, and a style for one parameter. */
const completeDocument: SwaggerTransformObject = (document) => {
  if (!("openapiObject" in document)) return document.swaggerObject;
  const { openapiObject } = document;
  const pathItems = Object.values(openapiObject.paths ?? {}) as Record<string, GeneratedOperation>[];
  for (const operation of pathItems.flatMap((pathItem) => Object.values(pathItem))) {
    if (operation.requestBody && operation[OPTIONAL_BODY_EXTENSION]) operation.requestBody.required = false;
    delete operation[OPTIONAL_BODY_EXTENSION];
    for (const parameter of operation.parameters ?? []) {
      if (parameter.schema.type === "object") Object.assign(parameter, { style: "deepObject", explode: true });
    }
  }
  Object.assign(openapiObject.components?.schemas ?? {}, buildComponentSchemas(document));
  return openapiObject;
};

export function buildSwaggerOptions(): FastifyDynamicSwaggerOptions {
  const { version, description } = JSON.parse(readFileSync(findPackageJSON(import.meta.url) ?? "", "utf8"));
  return {
    openapi: {
      openapi: "3.1.0",
      info: { title: "Berth API", version, description },
      security: [{ bearer: [] }, { apiKey: [] }],
      components: {
        securitySchemes: {
          bearer: { type: "http", scheme: "bearer" },
          apiKey: { type: "apiKey", in: "header", name: "x-api-key" },
        },
      },
    },
    convertConstToEnum: false,
    transform: describeOperation,
    transformObject: completeDocument,
  };
}
