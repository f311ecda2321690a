/** Generates values from the zod schemas of stored formats. */
import { fc } from "../../support/fast-check.ts";

/** Keys that are special to JavaScript objects, to their key order, or to the version envelope. */
const SPECIAL_KEYS = ["__proto__", "constructor", "toString", "$version", "value", "10", "2", ""];

const keyArbitrary = fc.oneof(fc.constantFrom(...SPECIAL_KEYS), fc.string());

/** The generated objects whose keys their schema fixes, as opposed to maps whose keys a user chooses. */
export const fixedKeyObjects = new WeakSet();

function buildObjectArbitrary({ shape, catchall }) {
  const fields = Object.entries(shape).map(([key, schema]) => fc.tuple(fc.constant(key), buildSchemaArbitrary(schema)));
  return fc
    .tuple(...fields)
    .chain((entries) => fc.shuffledSubarray(entries, { minLength: entries.length }))
    .map((entries) => {
      const object = Object.fromEntries(entries.filter(([, value]) => value !== undefined));
      // Only `z.looseObject` is exempt, so that a plain `z.object` fails the test for renamed properties.
      if (catchall?.def.type !== "unknown") fixedKeyObjects.add(object);
      return object;
    });
}

/**
 * Builds an arbitrary for the JSON values that `schema` accepts, with keys in any order. Throws for a transform or a
 * check.
 */
export function buildSchemaArbitrary({ def }) {
  if (def.checks?.length) throw new Error(`a stored ${def.type} must not have checks`);
  switch (def.type) {
    case "string":
      return fc.string({ unit: "binary" });
    case "number":
      return fc.oneof(fc.integer(), fc.double({ noNaN: true, noDefaultInfinity: true }));
    case "boolean":
      return fc.boolean();
    case "null":
      return fc.constant(null);
    case "literal":
      return fc.constantFrom(...def.values);
    case "enum":
      return fc.constantFrom(...Object.values(def.entries));
    case "template_literal":
      return fc.tuple(...def.parts.map(buildSchemaArbitrary)).map((parts) => parts.join(""));
    case "optional":
      return fc.option(buildSchemaArbitrary(def.innerType), { nil: undefined });
    case "nullable":
      return fc.option(buildSchemaArbitrary(def.innerType));
    case "union":
      return fc.oneof(...def.options.map(buildSchemaArbitrary));
    case "tuple":
      return fc.tuple(...def.items.map(buildSchemaArbitrary));
    case "array":
      return fc.array(buildSchemaArbitrary(def.element), { maxLength: 3 });
    case "record":
      return fc
        .array(fc.tuple(keyArbitrary, buildSchemaArbitrary(def.valueType)), { maxLength: 4 })
        .map(Object.fromEntries);
    case "object":
      return buildObjectArbitrary(def);
    default:
      throw new Error(`a stored format must not contain a schema of type ${def.type}`);
  }
}
