/** Finds and describes the first syntax error in a YAML or JSON file. */
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import type { Document } from "yaml";

interface SyntaxProblem {
  /** The offset in the file's text, in UTF-16 code units. */
  offset: number;
  cause: string;
}

/** Common copy-and-paste mistakes, for which a parser's own message would be misleading. */
const PASTE_MISTAKES: [pattern: RegExp, cause: string][] = [
  [/^```/m, "has a Markdown fence; remove the ``` lines"],
  [/^ *\u00a0|^[ -]*[\w"]+:\u00a0/m, "has a no-break space (U+00A0); replace it with a regular space"],
  [/[“”]\w+[“”]\s*:/, "has curly quotes; use straight quotes"],
];

function findJsonError(text: string): SyntaxProblem | undefined {
  const errors: ParseError[] = [];
  parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [firstError] = errors;
  if (!firstError) return undefined;
  // For example, `CommaExpected` becomes "comma expected".
  const description = printParseErrorCode(firstError.error).replace(/\B[A-Z]/g, " $&");
  return { offset: firstError.offset, cause: `is not JSON: ${description.toLowerCase()}` };
}

function findYamlError({ errors, warnings }: Document): SyntaxProblem | undefined {
  const [firstError] = [...errors, ...warnings];
  if (!firstError) return undefined;
  const isSecondDocument = firstError.code === "MULTIPLE_DOCS";
  const cause = isSecondDocument ? "a second YAML document starts here, but only one is allowed" : firstError.message;
  return { offset: firstError.pos[0], cause };
}

/**
 * Returns the first syntax error in `text`, which was parsed as `document`. A paste mistake is reported in its place.
 */
export function findSyntaxError(text: string, document: Document, isJson: boolean): SyntaxProblem | undefined {
  const parserError = (isJson && findJsonError(text)) || findYamlError(document);
  if (!parserError) return undefined;
  const pasteMistakes = PASTE_MISTAKES.map(([pattern, cause]) => ({ offset: text.search(pattern), cause }));
  return pasteMistakes.find(({ offset }) => offset >= 0) ?? parserError;
}
