import type { Readable, Writable } from "node:stream";
import type { HostCapability } from "../core/config/capabilities.ts";
import type { RegistryCredentials } from "../core/config/credentials.ts";
import type { ResourceLimits } from "../core/config/resource-limits.ts";
import type { SandboxLossCode } from "../core/errors.ts";
import type { ImageInfo } from "../core/exec/context.ts";
import type { HostDirectory } from "../core/plan/spec.ts";
import type { DenialReport, PolicyUpdate } from "../core/protocols/gateway.ts";
import { sha256 } from "../platform/crypto.ts";

export interface HostInfo {
  id: string;
  name: string;
  /** The maximum number of sandboxes. */
  capacity: number;
  capabilities: HostCapability[];
}

/** Derives a host ID from values that identify the host, so that every worker that serves it gets the same ID. */
export const deriveHostId = (...identity: string[]) => `host_${sha256(identity.join(" ")).toString("hex", 0, 6)}`;

export interface SpawnOptions {
  /** Whether to allocate a terminal, in which case all output arrives on stdout. */
  terminal?: boolean;
}

/** The parameters for creating a sandbox. */
export interface SandboxRequest {
  sandboxId: string;
  sessionId: string;
  image: ImageInfo;
  /** The digest of a cached stage, built on `image`, to start from. */
  stageImage: string | null;
  limits: ResourceLimits;
  directories: HostDirectory[];
  /** The directories within which this tenant's `directories` must be. */
  allowedRoots: string[];
}

/** Identifies one start of one container. */
export interface ContainerInstance {
  containerId: string;
  startedAt: string;
  pid: number;
}

export type SandboxInspection = { state: "running"; instance: ContainerInstance } | { state: "stopped" | "absent" };

/** The standard streams of a process in a sandbox. A broken connection is indistinguishable from end of file. */
export interface ProcessStreams {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  close(): void;
}

/** Stores cached stages as images on a host. */
export interface StageImageStore {
  /** Saves the container's file system as an image, and returns its digest. */
  save(containerId: string, buildId: string, signal: AbortSignal): Promise<string>;
  /** Returns the image's size including its base layers, or undefined if the image does not exist. */
  getSizeBytes(digest: string): Promise<number | undefined>;
  list(): Promise<{ digest: string; buildId: string }[]>;
  /** Removes the image, unless a container or another image uses it. */
  remove(digest: string): Promise<void>;
}

/** Runs sandboxes on one host. Each method is idempotent, and throws `DisconnectedError` if the host is unavailable. */
export interface SandboxProvider {
  /** Undefined if the provider cannot cache stages. */
  readonly stages?: StageImageStore;
  describeHost(): Promise<HostInfo>;
  ping(): Promise<void>;
  findImage(name: string): Promise<ImageInfo | undefined>;
  pullImage(name: string, credentials: RegistryCredentials | null, signal: AbortSignal): Promise<ImageInfo>;
  /** Creates and starts the sandbox with no network, or returns the existing one. Never restarts a stopped sandbox. */
  create(request: SandboxRequest): Promise<ContainerInstance>;
  /** Returns the root shell that `create` opened along with the sandbox. Later calls return undefined. */
  takeInitialShell?(containerId: string): ProcessStreams | undefined;
  inspect(sandboxId: string): Promise<SandboxInspection>;
  /** Maps a path under `/workspace` or `BERTH_DIR` to the path that the sandbox's processes use for it. */
  resolvePath(containerId: string, path: string): string;
  spawn(containerId: string, user: string, argv: string[], options?: SpawnOptions): Promise<ProcessStreams>;
  /** Connects to a loopback port in the sandbox, regardless of its policy. Returns undefined if nothing listens there. */
  connect(instance: ContainerInstance, port: number): Promise<ProcessStreams | undefined>;
  /** Applies policies. Calls `readUpdates` after connecting to the gateway, so its result cannot predate that gateway. */
  applyNetworkPolicies(readUpdates: () => Promise<PolicyUpdate[]>): Promise<void>;
  /** Passes `recordDenials` the network denials since its last successful call. */
  collectDenials(recordDenials: (reports: DenialReport[]) => Promise<void>): Promise<void>;
  remove(sandboxId: string): Promise<void>;
  /** Lists this installation's sandboxes, in any state. */
  list(): Promise<{ sandboxId: string; containerId: string; running: boolean }[]>;
  /** Removes a container that `list` returned, regardless of its name. */
  removeOrphanedContainer(containerId: string): Promise<void>;
  /** Removes volumes that have no container, except those of a live sandbox, whose container may not exist yet. */
  removeOrphanedVolumes(isSandboxLive: (sandboxId: string) => Promise<boolean>): Promise<void>;
  /** Yields the ID of each sandbox that starts, stops or is removed, until the connection closes. */
  watch(signal: AbortSignal): Promise<AsyncIterable<string>>;
}

/** Returns how the sandbox that started at `startedAt` was lost, or undefined if that instance is still running. */
export function detectSandboxLoss(
  inspection: SandboxInspection,
  startedAt: string | null,
): SandboxLossCode | undefined {
  if (inspection.state !== "running") return inspection.state === "absent" ? "sandbox_vanished" : "sandbox_stopped";
  return inspection.instance.startedAt === startedAt ? undefined : "sandbox_restarted";
}
