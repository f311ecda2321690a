/**
 * Builds the JSON Schema of a session or environment file: the API's request schema, plus the syntax that only files
 * have.
 */
import { z } from "zod";
import { createEnvironmentSchema, createSessionSchema } from "../../core/schemas/requests.ts";
import { isStringField } from "./string-fields.ts";

type JsonSchema = z.core.JSONSchema.JSONSchema;

const REQUEST_SCHEMA_BY_KIND = { session: createSessionSchema, environment: createEnvironmentSchema };

export type SpecFileKind = keyof typeof REQUEST_SCHEMA_BY_KIND;
export const SPEC_FILE_KINDS = Object.keys(REQUEST_SCHEMA_BY_KIND) as SpecFileKind[];

/** The types that an editor infers for an unquoted YAML scalar that Berth reads as a string. */
const UNQUOTED_SCALAR_SCHEMAS: JsonSchema[] = [{ type: "number" }, { type: "boolean" }];

const SOURCE_SCHEMA: JsonSchema = {
  type: "string",
  description: "The path of a file or directory to upload, relative to this file.",
};

const isSchemaObject = (value: unknown): value is JsonSchema =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Recursively adds unquoted scalars, `source` and string steps to `schema`, which describes `parentField.field`. */
function addFileSyntax(schema: JsonSchema, parentField: string, field: string): JsonSchema {
  if (schema.type === "string") {
    const allowsUnquoted = isStringField(parentField, field) && !schema.enum && !schema.const;
    return allowsUnquoted ? { anyOf: [schema, ...UNQUOTED_SCALAR_SCHEMAS] } : schema;
  }
  const { properties, additionalProperties, items, anyOf, oneOf } = schema;
  const result = { ...schema };
  if (anyOf) result.anyOf = anyOf.map((variant) => addFileSyntax(variant, parentField, field));
  if (oneOf) result.oneOf = oneOf.map((variant) => addFileSyntax(variant, parentField, field));
  if (isSchemaObject(items)) result.items = addFileSyntax(items, parentField, field);
  if (isSchemaObject(additionalProperties))
    result.additionalProperties = addFileSyntax(additionalProperties, field, "");
  if (!properties) return result;
  result.properties = Object.fromEntries(
    Object.entries(properties).map(([name, property]) => [
      name,
      isSchemaObject(property) ? addFileSyntax(property, field, name) : property,
    ]),
  );
  if ("file_id" in properties || "artifact_id" in properties) {
    const required = schema.required?.filter((name) => name !== "artifact_id");
    return { ...result, properties: { ...result.properties, source: SOURCE_SCHEMA }, required };
  }
  // A step may be a string, but zod emits only the object that the string is converted to.
  const isStep = "background" in properties;
  return isStep ? { anyOf: [{ type: "string" }, ...UNQUOTED_SCALAR_SCHEMAS, result] } : result;
}

/** Returns the draft-07 JSON Schema that editors use to validate and complete a file. */
export function buildSpecFileJsonSchema(kind: SpecFileKind): JsonSchema {
  const options = { io: "input", target: "draft-7", unrepresentable: "any" } as const;
  const schema = addFileSyntax(z.toJSONSchema(REQUEST_SCHEMA_BY_KIND[kind], options), "", "");
  const properties = { $schema: { type: "string" } as const, ...schema.properties };
  return { ...schema, title: `Berth ${kind} file`, properties, patternProperties: { "^x-": {} } };
}
