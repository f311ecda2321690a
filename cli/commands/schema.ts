import { printJson } from "../output/print.ts";
import { buildSpecFileJsonSchema, type SpecFileKind } from "../spec/json-schema.ts";

/** `berth schema`: prints the JSON Schema of a session or environment file. */
export function printSchemaCommand(kind: SpecFileKind): void {
  printJson(buildSpecFileJsonSchema(kind));
}
