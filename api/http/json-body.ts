import { createValidationError } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";

/** Limit on the number of objects, arrays and commas in a body. It is far above what a valid request can contain. */
const MAX_JSON_VALUES = 200_000;

/** Checks nesting depth and value count in one linear pass, so that a body that is slow to parse is never parsed. */
function assertWithinJsonLimits(text: string): void {
  let depth = 0;
  let valueCount = 0;
  for (let index = 0; index < text.length; index++) {
    const char = text[index];
    if (char === '"') {
      for (index++; index < text.length && text[index] !== '"'; index++) if (text[index] === "\\") index++;
    } else if (char === "]" || char === "}") {
      depth--;
    } else if (char === "[" || char === "{" || char === ",") {
      if (char !== "," && ++depth > MAX.nestingDepth)
        throw createValidationError("body", `must be nested at most ${MAX.nestingDepth} deep`);
      if (++valueCount > MAX_JSON_VALUES)
        throw createValidationError("body", `must contain at most ${MAX_JSON_VALUES} values`);
    }
  }
}

/** Parses a request body as JSON, ignoring a byte order mark. Returns undefined for a blank body. */
export function parseJsonBody(body: string): unknown {
  assertWithinJsonLimits(body);
  try {
    return body.trim() === "" ? undefined : JSON.parse(body.replace(/^\uFEFF/, ""));
  } catch (error) {
    // Only the position is kept, because the parser's message may quote a confidential value.
    const position = /at position \d+$/.exec(String(error).replace(/ \(line.*/, ""))?.[0];
    throw createValidationError("body", `is not valid JSON${position ? ` ${position}` : ""}`);
  }
}
