/**
 * Builds the plan entries for resources. Step IDs and names are stored and public, and each `input` is hashed into
 * cache keys.
 */
import { getInjectableCredential } from "../config/credentials.ts";
import { isPathWithin } from "../exec/paths.ts";
import { DEFAULT, KiB, MiB } from "../limits.ts";
import type { PlanLookups } from "./lookups.ts";
import { type DeclaredResource, getMountPath } from "./resources.ts";
import type { PlanEntry } from "./spec.ts";

/** Returns the entry that mounts or clones a resource. `index` is its index among all of the session's resources. */
export function buildResourceEntry(
  { resource, field }: DeclaredResource,
  index: number,
  { getCredential, getArtifactFileId, getFileInfo }: PlanLookups,
): PlanEntry {
  const path = getMountPath(resource);
  const summary = { id: `resource-${index}`, kind: "resource", name: `mount ${path}` } as const;
  switch (resource.type) {
    case "file": {
      const base64 = resource.data ?? "";
      const source = resource.file_id ? { fileId: resource.file_id } : { base64 };
      const size = resource.file_id ? getFileInfo(resource.file_id, `${field}.file_id`).size : (3 * base64.length) / 4;
      return {
        ...summary,
        operation: "mountFile",
        input: { path, mode: resource.mode ?? DEFAULT.fileMode, size, source },
      };
    }
    case "artifact":
      return {
        ...summary,
        operation: "mountArtifact",
        input: { path, fileId: getArtifactFileId(resource.artifact_id, `${field}.artifact_id`) },
      };
    case "directory":
      return { ...summary, operation: "mountDirectory", input: { path } };
    default: {
      const { url, checkout = null, authorization_token = null, credential_id } = resource;
      const token = credential_id
        ? getInjectableCredential(getCredential, credential_id, `${field}.credential_id`).value
        : authorization_token;
      return {
        ...summary,
        name: `clone into ${path}`,
        operation: "cloneRepository",
        input: { path, url, checkout, token },
      };
    }
  }
}

/** Up to this many consecutive small files keep one step each. */
const MAX_UNBATCHED_FILES = 8;
/** A larger file always has its own step. */
const MAX_BATCHED_FILE_BYTES = 256 * KiB;
/** A batch ends when its total size reaches this. */
const BATCH_FLUSH_BYTES = 16 * MiB;

/**
 * Replaces each long sequence of small `mountFile` entries with one `mountFiles` entry, which has the first one's ID.
 */
export function batchFileEntries(entries: PlanEntry[]): PlanEntry[] {
  const result: PlanEntry[] = [];
  let batch: Extract<PlanEntry, { operation: "mountFile" }>[] = [];
  let batchBytes = 0;
  const flushBatch = () => {
    const [firstEntry] = batch;
    if (firstEntry && batch.length > MAX_UNBATCHED_FILES) {
      const files = batch.map(({ input }) => input);
      result.push({ ...firstEntry, name: `mount ${files.length} files`, operation: "mountFiles", input: { files } });
    } else {
      result.push(...batch);
    }
    batch = [];
    batchBytes = 0;
  };
  for (const entry of entries) {
    const isSmallFile = entry.operation === "mountFile" && entry.input.size <= MAX_BATCHED_FILE_BYTES;
    if (!isSmallFile || batchBytes >= BATCH_FLUSH_BYTES) flushBatch();
    if (isSmallFile) {
      batch.push(entry);
      batchBytes += entry.input.size;
    } else {
      result.push(entry);
    }
  }
  flushBatch();
  return result;
}

/** Returns the ID of the step that updates the repository that step `cloneStepId` cloned. */
export const getUpdateStepId = (cloneStepId: string) => `${cloneStepId}-update`;

const isDescendantPath = (directory: string, path: string) => path !== directory && isPathWithin(directory, path);

/**
 * Returns an `updateRepository` entry for each repository in a cached stage that is not pinned to a commit, because its
 * cached clone may be out of date. The update preserves those of `mountPaths` that are inside the repository.
 */
export function buildRepositoryUpdateEntries(stageEntries: PlanEntry[], mountPaths: string[]): PlanEntry[] {
  return stageEntries.flatMap(({ id, operation, input }): PlanEntry[] => {
    if (operation !== "cloneRepository" || input.checkout?.type === "commit") return [];
    const nestedPaths = mountPaths.filter((path) => isDescendantPath(input.path, path));
    const outermostPaths = nestedPaths.filter((path) => !nestedPaths.some((other) => isDescendantPath(other, path)));
    return [
      {
        id: getUpdateStepId(id),
        kind: "resource",
        name: `update ${input.path}`,
        operation: "updateRepository",
        input: { ...input, kept: outermostPaths },
      },
    ];
  });
}

/** Returns the IDs of the uploaded files that an entry reads. */
export function listEntryFileIds({ operation, input }: PlanEntry): string[] {
  if (operation === "mountArtifact") return [input.fileId];
  const files = operation === "mountFiles" ? input.files : operation === "mountFile" ? [input] : [];
  return files.flatMap(({ source }) => ("fileId" in source ? [source.fileId] : []));
}
