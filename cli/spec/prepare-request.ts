/** Turns a session or environment file into a validated request, without a server. */
import { ApiError } from "../../core/errors.ts";
import { planSession } from "../../core/plan/session-plan.ts";
import type { PlanEntry } from "../../core/plan/spec.ts";
import { createEnvironmentSchema, createSessionSchema } from "../../core/schemas/requests.ts";
import { validateInput } from "../../core/validation/validate.ts";
import { readSettings } from "../../platform/config/settings.ts";
import { getErrorField } from "../errors.ts";
import type { Upload } from "../project/uploader.ts";
import type { SpecFileKind } from "./json-schema.ts";
import {
  addPlaceholderId,
  type JsonObject,
  listResourceUploads,
  replaceLocalResources,
  type SourceOptions,
} from "./local-resources.ts";
import type { SpecFile } from "./spec-file.ts";

/** A request that has passed all validation that needs no server. `body` is complete once `uploads` have been sent. */
export interface PreparedRequest {
  body: JsonObject;
  uploads: Upload[];
  plan: PlanEntry[];
  /** Warnings to show to the user. */
  notes: string[];
  /** Returns another body to try, if there is one, after the server has rejected `body` with `error`. */
  getFallbackBody?(error: unknown): JsonObject | undefined;
  /** Adds the file and line to an error about a field of `body`. */
  addErrorLocation(error: unknown): unknown;
}

/** Returns true if the file has `name`, a field that a session does not have. */
export const isEnvironmentFile = ({ value }: SpecFile) => "name" in value;

/**
 * Rewrites the resource indexes in `error` to those in the file. They differ when a directory expands to many
 * resources.
 */
function restoreResourceIndexes(error: unknown, originalFields: Map<string, string>): unknown {
  const field = getErrorField(error);
  if (!field) return error;
  // Only an `ApiError` or a `BerthError` from the API has a field.
  const { code, message } = error as ApiError;
  const restoreIndexes = (text: string) =>
    text.replace(/(config\.)?resources\[\d+\]/g, (match) => originalFields.get(match) ?? match);
  return new ApiError(code, restoreIndexes(message), restoreIndexes(field));
}

/** Validates `body`, and returns it as the arguments of `planSession`. */
function validateBody(kind: SpecFileKind, body: JsonObject) {
  if (kind === "session") return { request: validateInput(createSessionSchema, body), environment: null };
  return { request: {}, environment: validateInput(createEnvironmentSchema, body).config ?? {} };
}

/** Replaces the local resources in the file's `fields` with the resources of their uploads. */
function expandLocalResources(file: SpecFile, kind: SpecFileKind, fields: JsonObject, options: SourceOptions) {
  const uploads: Upload[] = [];
  try {
    // Validated before expansion, so that each error is reported once, with its index in the file.
    validateBody(kind, replaceLocalResources(fields, (resource) => [addPlaceholderId(resource)]).body);
    const expanded = replaceLocalResources(fields, (resource, field) => {
      const resourceUploads = listResourceUploads(resource, field, file.directory, options);
      uploads.push(...resourceUploads);
      return resourceUploads.map((upload) => upload.resource);
    });
    return { ...expanded, uploads };
  } catch (error) {
    throw file.addErrorLocation(error);
  }
}

/** Validates and plans `file`, with `overrides` merged over its top-level fields. */
export function prepareSpecRequest(
  file: SpecFile,
  kind: SpecFileKind,
  options: SourceOptions,
  overrides: JsonObject = {},
): PreparedRequest {
  const { body, uploads, originalFields } = expandLocalResources(file, kind, { ...file.value, ...overrides }, options);
  const addErrorLocation = (error: unknown) => file.addErrorLocation(restoreResourceIndexes(error, originalFields));
  try {
    const { request, environment } = validateBody(kind, body);
    const { plan } = planSession(request, environment, readSettings().BERTH_DEFAULT_IMAGE);
    const notes = uploads.flatMap((upload) => ("project" in upload ? upload.project.notes : []));
    return { body, uploads, plan, notes, addErrorLocation };
  } catch (error) {
    throw addErrorLocation(error);
  }
}
