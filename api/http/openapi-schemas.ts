/** Converts zod schemas to the JSON Schemas of the OpenAPI document. */
import type { SwaggerTransform, SwaggerTransformObject } from "@fastify/swagger";
import { createJsonSchemaTransform, createJsonSchemaTransformObject } from "fastify-type-provider-zod";
import { z } from "zod";
import { configSchema, networkingSchema } from "../../core/schemas/config.ts";
import { resourceSchema } from "../../core/schemas/resources.ts";
import { setupStepSchema } from "../../core/schemas/steps.ts";

type JsonSchema = z.core.JSONSchema.JSONSchema;
type OverrideContext = { zodSchema: z.core.$ZodType; jsonSchema: JsonSchema };

/**
 * The request schemas that become components, each under its ID followed by `Input`. The IDs are assigned here rather
 * than in `core/`, where they would also change the JSON Schemas that the CLI generates.
 */
const REQUEST_COMPONENTS = {
  Config: configSchema,
  SetupStep: setupStepSchema,
  ResourceConfig: resourceSchema,
  NetworkingConfig: networkingSchema,
};
for (const [id, schema] of Object.entries(REQUEST_COMPONENTS)) z.globalRegistry.add(schema, { id });

/** Removes keywords that tell a reader nothing: the bounds of a safe integer, and the pattern behind a `format`. */
function removeRedundantKeywords(schema: JsonSchema): void {
  if (schema.minimum === Number.MIN_SAFE_INTEGER) delete schema.minimum;
  if (schema.maximum === Number.MAX_SAFE_INTEGER) delete schema.maximum;
  if (schema.format) delete schema.pattern;
}

/** Returns true for an unsupported request field, which is declared to accept only null or an empty array. */
function isUnsupportedField(field: JsonSchema | boolean): boolean {
  if (typeof field === "boolean") return false;
  return (field.anyOf ?? [field]).every(({ type, maxItems }) => type === "null" || maxItems === 0);
}

function adjustRequestSchema({ zodSchema, jsonSchema }: OverrideContext): void {
  removeRedundantKeywords(jsonSchema);
  for (const [name, field] of Object.entries(jsonSchema.properties ?? {})) {
    if (isUnsupportedField(field)) delete jsonSchema.properties?.[name];
  }
  // An unsupported variant of a tagged union is declared to accept any fields.
  if (jsonSchema.oneOf) jsonSchema.oneOf = jsonSchema.oneOf.filter((variant) => !variant.additionalProperties);
  // A setup step may be a string, but zod describes only the object to which that string is converted.
  if (zodSchema === setupStepSchema) {
    const { id, ...objectForm } = jsonSchema;
    for (const keyword of Object.keys(objectForm)) delete jsonSchema[keyword];
    jsonSchema.anyOf = [{ type: "string" }, objectForm];
  }
}

function adjustResponseSchema({ jsonSchema }: OverrideContext): void {
  removeRedundantKeywords(jsonSchema);
  // A later release may add fields, so a generated client must not reject unknown ones.
  if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
}

const requestOptions = { zodToJsonConfig: { override: adjustRequestSchema } };
const responseOptions = { zodToJsonConfig: { override: adjustResponseSchema } };

export const convertRequestSchemas: SwaggerTransform = createJsonSchemaTransform(requestOptions);
export const convertResponseSchemas: SwaggerTransform = createJsonSchemaTransform(responseOptions);

/**
 * Returns `components.schemas`. The type provider emits an input and an output variant of every schema that has an ID.
 * This keeps the input variant of each request schema, and the output variant of each response schema.
 */
export function buildComponentSchemas(document: Parameters<SwaggerTransformObject>[0]) {
  const listComponents = (options: typeof requestOptions) => {
    const converted = createJsonSchemaTransformObject(options)(document);
    return Object.entries(("components" in converted && converted.components?.schemas) || {});
  };
  const isRequestComponent = (name: string) => name.replace(/Input$/, "") in REQUEST_COMPONENTS;
  return Object.fromEntries([
    ...listComponents(responseOptions).filter(([name]) => !name.endsWith("Input") && !isRequestComponent(name)),
    ...listComponents(requestOptions).filter(([name]) => name.endsWith("Input") && isRequestComponent(name)),
  ]);
}

/**
 * Returns the JSON Schema of query parameters or multipart fields. They are all sent as text, so a scalar is described
 * by the value to which it is parsed (an integer with its bounds and default, for example), not as a string.
 */
export function convertTextFields(fields: z.ZodRawShape) {
  const convert = (io: "input" | "output") =>
    z.toJSONSchema(z.object(fields), { io, unrepresentable: "any", override: adjustRequestSchema });
  const { properties: inputProperties = {}, required = [] } = convert("input");
  const properties = Object.entries(convert("output").properties ?? {}).map(([name, parsed]) => {
    const isScalar = typeof parsed === "object" && /^(integer|number|boolean|string)$/.test(String(parsed.type));
    return [name, isScalar ? parsed : inputProperties[name]] as const;
  });
  return { type: "object", properties: Object.fromEntries(properties), required };
}
