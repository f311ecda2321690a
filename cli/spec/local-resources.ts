/**
 * In a spec file, a `file` or `artifact` resource may have `source`, a path relative to that file, instead of an ID.
 */
import { readdirSync, type Stats, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { createValidationError, getErrorMessage } from "../../core/errors.ts";
import { MAX } from "../../core/limits.ts";
import { scanProject } from "../project/scan.ts";
import { PLACEHOLDER_ID, type Upload } from "../project/uploader.ts";

/** An object from a spec file that has not been validated yet. */
export type JsonObject = Record<string, unknown>;

export interface SourceOptions {
  /** False with `--no-git`, which excludes `.git` from uploaded directories. */
  git: boolean;
}

const isObject = (value: unknown): value is JsonObject => typeof value === "object" && value !== null;

const isLocalResource = (resource: unknown): resource is JsonObject =>
  isObject(resource) && (resource.type === "file" || resource.type === "artifact") && "source" in resource;

/** Returns `file_id` or `artifact_id`. */
const getIdField = ({ type }: JsonObject) => `${type}_id`;

/** Returns a copy of a local resource with a placeholder ID instead of `source` and `data`. */
export function addPlaceholderId({ source: _source, data: _data, ...resource }: JsonObject): JsonObject {
  return { ...resource, [getIdField(resource)]: PLACEHOLDER_ID };
}

/** Yields `path` if it is a file, and otherwise each file under it. `pathSuffix` is empty or starts with a slash. */
function* walkFiles(
  path: string,
  includesGit: boolean,
  pathSuffix = "",
): Generator<{ path: string; pathSuffix: string; stats: Stats }> {
  const stats = statSync(path);
  if (stats.isFile()) return yield { path, pathSuffix, stats };
  if (!stats.isDirectory()) throw new Error(`${path} is neither a file nor a directory`);
  for (const name of readdirSync(path).sort())
    if (includesGit || name !== ".git") yield* walkFiles(join(path, name), includesGit, `${pathSuffix}/${name}`);
}

/** Returns one upload, with its own copy of `resource`, for each file at `sourcePath`. */
function listFileUploads(sourcePath: string, resource: JsonObject, includesGit: boolean): Upload[] {
  const uploads: Upload[] = [];
  for (const { path, pathSuffix, stats } of walkFiles(sourcePath, includesGit)) {
    if (stats.size > MAX.uploadBytes) throw new Error(`${path} is larger than ${MAX.uploadBytes} bytes`);
    const mode = resource.mode ?? (stats.mode & 0o100 ? "0755" : "0644");
    const mount_path = `${resource.mount_path}${pathSuffix}`;
    uploads.push({ path, sizeBytes: stats.size, resource: { ...resource, mode, mount_path } });
    if (uploads.length > MAX.listEntries)
      throw new Error(`contains more than ${MAX.listEntries} files; use type: artifact`);
  }
  if (uploads.length === 0) throw new Error("is an empty directory");
  return uploads;
}

/** Validates the local resource at `field`, and returns its uploads. `source` is resolved against `baseDirectory`. */
export function listResourceUploads(
  localResource: JsonObject,
  field: string,
  baseDirectory: string,
  { git }: SourceOptions,
): Upload[] {
  const { source, type, mount_path } = localResource;
  if (typeof source !== "string" || !source) throw createValidationError(`${field}.source`, "must be a path");
  const conflictingField = [getIdField(localResource), "data"].find((name) => localResource[name] != null);
  if (conflictingField) throw createValidationError(`${field}.source`, `cannot be combined with ${conflictingField}`);
  if (!mount_path) throw createValidationError(`${field}.mount_path`, "is required with source");
  const path = resolve(baseDirectory, source.replace(/^~(?=\/|$)/, homedir));
  const resource = addPlaceholderId(localResource);
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) throw new Error(`${path} does not exist`);
    if (type === "file") return listFileUploads(path, resource, git);
    if (!stats.isDirectory()) throw new Error("must be a directory; for a single file, use type: file");
    return [{ resource, project: scanProject(path, git), isShared: field.startsWith("config.") }];
  } catch (error) {
    throw createValidationError(`${field}.source`, getErrorMessage(error));
  }
}

/**
 * Returns a copy of `body` in which each local resource in `config.resources` and `resources` is replaced by the
 * results of `replaceResource`. `originalFields` maps the field of each resource in the copy to its field in `body`.
 */
export function replaceLocalResources(
  body: JsonObject,
  replaceResource: (resource: JsonObject, field: string) => unknown[],
): { body: JsonObject; originalFields: Map<string, string> } {
  const originalFields = new Map<string, string>();

  function replaceInParent(parent: JsonObject, listField: string): JsonObject {
    if (!Array.isArray(parent.resources)) return { ...parent };
    const resources: unknown[] = [];
    for (const [index, resource] of parent.resources.entries()) {
      const field = `${listField}[${index}]`;
      for (const replacement of isLocalResource(resource) ? replaceResource(resource, field) : [resource]) {
        originalFields.set(`${listField}[${resources.length}]`, field);
        resources.push(replacement);
      }
    }
    return { ...parent, resources };
  }

  const copy = { ...body };
  if (isObject(body.config) && !Array.isArray(body.config))
    copy.config = replaceInParent(body.config, "config.resources");
  return { body: replaceInParent(copy, "resources"), originalFields };
}
