import { ApiError } from "../../core/errors.ts";

/** Rewrites native field names to OpenAI's. The rules apply in order. */
const FIELD_NAME_REPLACEMENTS: [pattern: RegExp, replacement: string][] = [
  [/(?<=^resources\[.*)config\.resources\[\d+\]/g, "a resource of the template"],
  [/(?<=^|\s)resources(?=\[)/g, "config.files"],
  [/\bconfig\.resources\b/g, "config.files"],
  [/\bconfig\.networking\b/g, "config.network"],
  [/\bconfig\.limits\.\w+/g, "config.container_size"],
  [/^environment_id\b/, "config.environment_template_id"],
  [/\bmount_path\b/g, "path"],
  [/\b(the|no) environment\b/g, "$1 template"],
];

function translateFieldNames(nativeText: string, configPrefix: string): string {
  let text = nativeText;
  for (const [pattern, replacement] of FIELD_NAME_REPLACEMENTS) text = text.replace(pattern, replacement);
  return text.replace(/(^|\s)config\./g, `$1${configPrefix}`);
}

/**
 * Returns a rejection handler that rethrows an `ApiError` with OpenAI's field names, and any other error unchanged.
 * `configPrefix` replaces `config.`: it is the path of the configuration in the request body, such as `environment.`.
 */
export const createErrorTranslator = (configPrefix: string) => (error: unknown) => {
  if (!(error instanceof ApiError)) throw error;
  const { code, message, field } = error;
  throw new ApiError(
    code,
    translateFieldNames(message, configPrefix),
    field && translateFieldNames(field, configPrefix),
  );
};
