/** Reads a session's resources, and adds and removes file resources after its setup. */
import { isContainerCapability } from "../../core/config/capabilities.ts";
import { ApiError, createValidationError } from "../../core/errors.ts";
import { isPathWithin } from "../../core/exec/paths.ts";
import { DEFAULT, MAX } from "../../core/limits.ts";
import { buildResourceView, getMountPath } from "../../core/plan/resources.ts";
import { execSchema } from "../../core/schemas/processes.ts";
import type { Resource } from "../../core/schemas/resources.ts";
import { readSessionRecords } from "../../store/sessions/queries.ts";
import {
  recordResourceAdded,
  recordResourceRemoved,
  type SessionResource,
} from "../../store/sessions/session-resources.ts";
import { requireFound } from "../http/assertions.ts";
import { createFieldRenamer } from "../http/errors.ts";
import type { RouteContext } from "../http/route.ts";
import { assertCanAccessPath } from "./agent/access.ts";
import { waitForUsableSession, writeFileResource } from "./live-files.ts";
import { requireSession } from "./sessions.ts";
import { callWorker } from "./worker-client.ts";

const MAX_STDERR_LENGTH_IN_MESSAGE = 500;

/** Returns the resources of the session that the path names. */
export async function listSessionResources(context: RouteContext): Promise<SessionResource[]> {
  const { id } = await requireSession(context);
  return requireFound((await readSessionRecords(context.store, [id]))[0], "session", id).resources;
}

/** Returns the resource that the path's `:childId` names, or throws 404. */
export async function requireSessionResource(context: RouteContext): Promise<SessionResource> {
  const resource = (await listSessionResources(context)).find(({ id }) => id === context.childId);
  return requireFound(resource, "resource", context.childId);
}

/** Throws if the session is at its resource limit, or if one of `resources` already occupies `mountPath`. */
function assertCanAddResource(mountPath: string, resources: SessionResource[]): void {
  if (resources.length >= MAX.listEntries)
    throw createValidationError("body", `a session has at most ${MAX.listEntries} resources`);
  const conflict = resources.find(({ type, mount_path }) =>
    type === "directory" ? isPathWithin(mount_path, mountPath) : mount_path === mountPath,
  );
  if (conflict) throw createValidationError("mount_path", `is taken by the ${conflict.type} ${conflict.id}`);
}

/** Waits for the session's setup to end, writes the file to its sandbox, and records the new resource. */
export async function addFileResource(
  context: RouteContext,
  resource: Extract<Resource, { type: "file" }>,
): Promise<SessionResource> {
  const session = await waitForUsableSession(context);
  const path = getMountPath(resource);
  assertCanAddResource(path, await listSessionResources(context));
  const target = { path, mode: resource.mode ?? DEFAULT.fileMode };
  await writeFileResource(context, resource, target).catch(createFieldRenamer("path", "mount_path"));
  const addedIndex = await recordResourceAdded(context.store, session, buildResourceView(resource));
  const addedResource = (await listSessionResources(context)).find(({ index }) => index === addedIndex);
  if (!addedResource) throw new ApiError("sandbox_not_running", "The sandbox was replaced while the file was written.");
  return addedResource;
}

/** Waits for the session's setup to end, deletes the file from its sandbox, and records the removal. */
export async function removeFileResource(
  context: RouteContext,
  { index, mount_path: mountPath }: SessionResource,
): Promise<void> {
  const { store, caller } = context;
  const session = await waitForUsableSession(context);
  await assertCanAccessPath(context, session, mountPath, false);
  // The ssh and local providers map /workspace to the session's directory in a command's cwd, but not in its arguments.
  const cwd = !isContainerCapability(session.need) && isPathWithin(DEFAULT.cwd, mountPath) ? DEFAULT.cwd : "/";
  const request = execSchema.parse({ command: "rm", args: ["-f", `./${mountPath.slice(cwd.length)}`], cwd });
  const { exit, stderr } = await callWorker(store, session, "exec", { caller, request });
  if (exit.code !== 0) {
    const reason = Buffer.from(stderr, "base64").toString().trim().slice(0, MAX_STDERR_LENGTH_IN_MESSAGE);
    throw new ApiError("forbidden", `The file could not be removed: ${reason}`);
  }
  await recordResourceRemoved(store, session, index);
}
