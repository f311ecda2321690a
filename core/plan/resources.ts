/** Resolves, validates and orders the mount paths of a session's resources. */
import { createValidationError } from "../errors.ts";
import { getParentPath, isPathWithin, resolvePath } from "../exec/paths.ts";
import { DEFAULT } from "../limits.ts";
import type { Resource } from "../schemas/resources.ts";
import type { ResourceView } from "../schemas/responses/resources.ts";

const DEFAULT_UPLOADS_DIR = "/mnt/session/uploads";

export interface DeclaredResource {
  resource: Resource;
  /** The resource's path in the request, such as `config.resources[0]`, for error messages. */
  field: string;
}

/** Pairs each resource of the list at `listField` with its path in the request. */
export function listDeclaredResources(listField: string, resources: Resource[] | null | undefined): DeclaredResource[] {
  return (resources ?? []).map((resource, index) => ({ resource, field: `${listField}[${index}]` }));
}

/**
 * Returns `mount_path`, or its default: `/mnt/session/uploads/FILE_ID` for a file, `/workspace/NAME` for a repository.
 */
export function getMountPath(resource: Resource): string {
  if (resource.type === "directory" || resource.type === "artifact") return resource.mount_path;
  if (resource.type === "file") return resource.mount_path ?? resolvePath(DEFAULT_UPLOADS_DIR, `./${resource.file_id}`);
  const repositoryName = new URL(resource.url).pathname.split("/").findLast(Boolean);
  return resource.mount_path ?? resolvePath(DEFAULT.cwd, repositoryName?.replace(/\.git$/, "") ?? "repository");
}

/** Returns a resource as API responses show it: with defaults applied, and without its token or inline data. */
export function buildResourceView(resource: Resource): ResourceView {
  const mount_path = getMountPath(resource);
  switch (resource.type) {
    case "file": {
      const mode = (resource.mode ?? DEFAULT.fileMode).toString(8).padStart(4, "0");
      return { type: "file", file_id: resource.file_id ?? null, mount_path, mode };
    }
    case "artifact":
      return { type: "artifact", artifact_id: resource.artifact_id, mount_path };
    case "directory":
      return { type: "directory", host_path: resource.host_path, mount_path, access: resource.access ?? "ro" };
    default:
      return { type: resource.type, url: resource.url, checkout: resource.checkout ?? null, mount_path };
  }
}

/**
 * Throws a validation error if two resources have the same mount path, or if a resource is nested inside a file. To
 * prevent writes to the host, it also rejects a resource inside a host directory, and a writable host directory inside
 * a resource.
 */
export function assertNoMountOverlap(resources: DeclaredResource[]): void {
  const resourcesByPath = new Map<string, DeclaredResource>();
  for (const declared of resources) {
    const path = getMountPath(declared.resource);
    const duplicate = resourcesByPath.get(path);
    if (duplicate) {
      throw createValidationError(`${declared.field}.mount_path`, `is also the mount_path of ${duplicate.field}`);
    }
    resourcesByPath.set(path, declared);
  }
  for (const [path, { field, resource }] of resourcesByPath) {
    const isWritableDirectory = resource.type === "directory" && resource.access === "rw";
    for (let ancestorPath = getParentPath(path); ancestorPath !== "/"; ancestorPath = getParentPath(ancestorPath)) {
      const ancestor = resourcesByPath.get(ancestorPath);
      if (!ancestor) continue;
      const { type } = ancestor.resource;
      if (isWritableDirectory || type === "file" || type === "directory") {
        throw createValidationError(`${field}.mount_path`, `is inside the ${type} that ${ancestor.field} mounts`);
      }
    }
  }
}

/**
 * Throws a validation error if a `host_path` is outside `allowedDirectories`. The check is lexical; the worker repeats
 * it on the host, with symlinks resolved.
 */
export function assertHostPathsAllowed(resources: DeclaredResource[], allowedDirectories: readonly string[]): void {
  for (const { resource, field } of resources) {
    if (resource.type !== "directory") continue;
    if (allowedDirectories.some((directory) => isPathWithin(directory, resource.host_path))) continue;
    throw createValidationError(
      `${field}.host_path`,
      "is not inside a directory that BERTH_ALLOWED_HOST_DIRS lists for this tenant",
    );
  }
}

/**
 * Maps `resources` and returns the defined results in mount order. That is declaration order, except that a repository
 * or artifact precedes the resources nested inside it, which it would otherwise overwrite.
 */
export function mapInMountOrder<Result>(
  resources: DeclaredResource[],
  mapResource: (resource: DeclaredResource, index: number) => Result | undefined,
): Result[] {
  const indexByPath = new Map(resources.map(({ resource }, index) => [getMountPath(resource), index]));
  const orderedIndexes = new Set<number>();
  const addAncestorsFirst = (path: string): void => {
    if (path !== "/") addAncestorsFirst(getParentPath(path));
    const index = indexByPath.get(path);
    if (index !== undefined) orderedIndexes.add(index);
  };
  for (const path of indexByPath.keys()) addAncestorsFirst(path);
  const results = resources.map(mapResource);
  return [...orderedIndexes].flatMap((index) => results[index] ?? []);
}

/**
 * Returns the resources that belong to the cached stage. These are the first `configResourceCount`, which come from
 * `config.resources`, except for host directories and resources nested inside one of the session's own resources.
 */
export function getStageResources(resources: DeclaredResource[], configResourceCount: number): Set<DeclaredResource> {
  const sessionMountDirectories = resources
    .slice(configResourceCount)
    .flatMap(({ resource }) => (resource.type === "file" ? [] : getMountPath(resource)));
  const isCacheable = ({ resource }: DeclaredResource) =>
    resource.type !== "directory" &&
    !sessionMountDirectories.some((directory) => isPathWithin(directory, getMountPath(resource)));
  return new Set(resources.slice(0, configResourceCount).filter(isCacheable));
}
