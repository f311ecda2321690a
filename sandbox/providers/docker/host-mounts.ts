/**
 * Validates bind mounts of host directories. The engine follows symlinks when it starts a container, so a path must not
 * be able to change between its validation and the start.
 */
import { realpath, stat } from "node:fs/promises";
import type Docker from "dockerode";
import { SessionFailureError } from "../../../core/errors.ts";
import { isPathWithin } from "../../../core/exec/paths.ts";
import type { HostDirectory } from "../../../core/plan/spec.ts";

const createMountError = (path: string, cause: string) =>
  new SessionFailureError("container_failed", `host_path ${path} ${cause}`);

/** Builds the mount for the real path of `hostPath`. Throws unless that is a directory within `allowedRoots`. */
export async function buildBindMount(
  { hostPath, mountPath, writable }: HostDirectory,
  allowedRoots: readonly string[],
) {
  const source = await realpath(hostPath).catch(() => undefined);
  if (!source || !(await stat(source)).isDirectory())
    throw createMountError(hostPath, "is not a directory on the worker's machine");
  const realRoots = await Promise.all(allowedRoots.map((root) => realpath(root).catch(() => root)));
  if (!realRoots.some((root) => isPathWithin(root, source)))
    throw createMountError(hostPath, "leads outside BERTH_ALLOWED_HOST_DIRS");
  // Submounts are excluded, because they would stay writable in a read-only mount.
  const BindOptions = { Propagation: "rprivate", NonRecursive: true } as const;
  return { Type: "bind", Source: source, Target: mountPath, ReadOnly: !writable, BindOptions } as const;
}

const listBindMounts = ({ Mounts }: Docker.ContainerInfo) => Mounts.filter(({ Type }) => Type === "bind");

const isWritableAncestor = (outer: { Source: string; RW: boolean }, inner: { Source: string }) =>
  outer.RW && inner.Source !== outer.Source && isPathWithin(outer.Source, inner.Source);

/**
 * Throws if starting `container` would put a mount below another container's writable mount, where that sandbox could
 * replace the path with a symlink. Each container is created before this check, so of two concurrent starts at least
 * one sees the other.
 */
export async function assertMountsAreStable(
  container: Docker.ContainerInfo,
  otherContainers: Docker.ContainerInfo[],
): Promise<void> {
  const liveContainers = otherContainers.filter(({ State }) => State !== "exited" && State !== "dead");
  for (const mount of listBindMounts(container)) {
    for (const other of liveContainers) {
      const otherMounts = listBindMounts(other);
      if (otherMounts.some((otherMount) => isWritableAncestor(otherMount, mount))) {
        const cause = "is inside a directory that another session can write to, so it could be replaced by a symlink";
        throw createMountError(mount.Source, cause);
      }
      if (other.State === "created" && otherMounts.some((otherMount) => isWritableAncestor(mount, otherMount)))
        throw createMountError(mount.Source, "contains a directory that another session is currently mounting");
    }
    if ((await realpath(mount.Source).catch(() => "")) !== mount.Source)
      throw createMountError(mount.Source, "changed while it was being mounted");
  }
}
