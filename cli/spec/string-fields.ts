/** In a string field, an unquoted scalar keeps its source text: `PORT: 08080`, `VERSION: 1.10`, `mode: 0755`. */
import { type Document, visit } from "yaml";

/** The maps whose values are strings. */
const STRING_MAP_FIELDS = ["env", "metadata", "packages", "containerEnv", "remoteEnv"];

/** The fields that are strings or lists of strings. */
const STRING_FIELDS = [
  "mode",
  "user",
  "command",
  "post_create_command",
  "setup_commands",
  "name",
  "title",
  "description",
  "agent",
  "sha",
  "image",
  "source",
  "cwd",
  "containerUser",
  "remoteUser",
];

/** Returns true if a scalar at `parentField.field` is read as a string. */
export const isStringField = (parentField: string, field: string) =>
  STRING_MAP_FIELDS.includes(parentField) || STRING_FIELDS.includes(field);

/** Returns a copy of `document` in which every value other than null is its source text. */
function convertScalarsToSourceText(document: Document): Document {
  const copy = document.clone();
  visit(copy, {
    Scalar(position, node) {
      if (position !== "key" && typeof node.value !== "string" && node.value !== null) node.value = node.source;
    },
  });
  return copy;
}

/**
 * Converts `document` to a JavaScript value, with source text in the string fields. Aliases are resolved first, so a
 * scalar's type depends on the field in which it is used, not on where its anchor is defined.
 */
export function convertYamlDocument(document: Document, isJson: boolean): unknown {
  /** Walks two versions of the same value, `parsed` and `source`, and selects one of them for each scalar. */
  function mergeValues(
    parsed: unknown,
    source: unknown,
    parentField: string,
    field: string,
    ancestors: unknown[],
  ): unknown {
    if (typeof parsed !== "object" || parsed === null) {
      // JSON has no octal literals, so a numeric `mode` there is the permission bits themselves.
      const isJsonMode = isJson && field === "mode" && !STRING_MAP_FIELDS.includes(parentField);
      return isStringField(parentField, field) && !isJsonMode ? source : parsed;
    }
    if (ancestors.includes(parsed)) throw new Error("an alias is inside its own anchor");
    const sourceChildren = Object(source);
    const childAncestors = [...ancestors, parsed];
    if (Array.isArray(parsed))
      return parsed.map((item, index) => mergeValues(item, sourceChildren[index], parentField, field, childAncestors));
    return Object.fromEntries(
      Object.entries(parsed).map(([key, item]) => [
        key,
        mergeValues(item, sourceChildren[key], field, key, childAncestors),
      ]),
    );
  }
  return mergeValues(document.toJS(), convertScalarsToSourceText(document).toJS(), "", "", []);
}
