/** Builds the Docker create options for a sandbox's container. */
import type Docker from "dockerode";
import { SessionFailureError } from "../../../core/errors.ts";
import { RUN_JOURNAL_DIR, resolvePath } from "../../../core/exec/paths.ts";
import { DEFAULT } from "../../../core/limits.ts";
import { RESOLVER_ADDRESSES } from "../../../core/protocols/gateway.ts";
import type { SandboxRequest } from "../../provider.ts";
import { loadShellScript } from "../../shell-scripts.ts";
import type { EngineInfo } from "./engine-info.ts";
import { INITIAL_SHELL_EXIT_MARKER } from "./exec.ts";
import { buildBindMount } from "./host-mounts.ts";
import { DOCKER_LABEL, DOCKER_ROLE } from "./labels.ts";

interface ContainerContext {
  installation: string;
  engine: EngineInfo;
  /** The OCI runtime's name, or undefined for the engine's default. */
  runtime: string | undefined;
}

/** An image's disk usage on btrfs, including block rounding and metadata, relative to the size of its files. */
const BTRFS_OVERHEAD_FACTOR = 1.15;

const HOSTNAME = "sandbox";
const RESOLV_CONF = [...RESOLVER_ADDRESSES.map((address) => `nameserver ${address}`), "options ndots:1"].join("\n");

/** Sufficient for root to install packages and to switch user. None gives control of the network or the kernel. */
const CAPABILITIES = [
  "AUDIT_WRITE",
  "CHOWN",
  "DAC_OVERRIDE",
  "FOWNER",
  "FSETID",
  "KILL",
  "NET_BIND_SERVICE",
  "SETFCAP",
  "SETGID",
  "SETUID",
  "SYS_CHROOT",
];

/** Throws if the engine's cgroups lack a controller. The engine would ignore that limit and only return a warning. */
function assertLimitsEnforceable(engine: EngineInfo): void {
  const supportByLimit = { cpus: engine.CpuCfsQuota, memory: engine.MemoryLimit, pids: engine.PidsLimit };
  for (const [limit, isSupported] of Object.entries(supportByLimit)) {
    if (!isSupported)
      throw new SessionFailureError("limit_unenforceable", `this engine's cgroups cannot enforce limits.${limit}`);
  }
}

/** `limits.disk` is writable space. btrfs counts the image towards the quota, so there the image's size is added. */
function buildStorageOptions({ limits, image }: SandboxRequest, engine: EngineInfo): Record<string, string> {
  if (limits.disk !== null) {
    const createLimitError = (cause: string) =>
      new SessionFailureError("limit_unenforceable", `limits.disk cannot be enforced: ${cause}`);
    if (!engine.supportsDiskQuota) throw createLimitError(`this engine's storage (${engine.Driver}) has no quotas`);
    if (image.volumes.length > 0)
      throw createLimitError(`the image declares the volume ${image.volumes[0]}, which no quota covers`);
  }
  if (!engine.supportsDiskQuota) return {};
  const imageBytes = engine.Driver === "btrfs" ? Math.ceil(image.sizeBytes * BTRFS_OVERHEAD_FACTOR) : 0;
  return { size: String((limits.disk ?? limits.defaultDisk ?? DEFAULT.diskBytes) + imageBytes) };
}

/** Builds the create options. They must contain no secret, because anyone with access to the engine can read them. */
export async function buildContainerOptions(
  request: SandboxRequest,
  { installation, engine, runtime }: ContainerContext,
): Promise<Docker.ContainerCreateOptions> {
  const { sandboxId, sessionId, image, limits, directories, allowedRoots } = request;
  assertLimitsEnforceable(engine);
  const Labels = {
    [DOCKER_LABEL.installation]: installation,
    [DOCKER_LABEL.role]: DOCKER_ROLE.sandbox,
    [DOCKER_LABEL.session]: sessionId,
    [DOCKER_LABEL.sandbox]: sandboxId,
  };
  // The engine would create these volumes implicitly, but without the labels by which orphaned volumes are found.
  // dockerode's type requires all of `VolumeOptions`, which the API does not.
  const volumeMounts = image.volumes
    .filter((path) => !directories.some(({ mountPath }) => mountPath === resolvePath("/", path)))
    .map(
      (Target) =>
        ({ Type: "volume", Source: "", Target, VolumeOptions: { Labels } }) as unknown as Docker.MountSettings,
    );
  const bindMounts = await Promise.all(directories.map((directory) => buildBindMount(directory, allowedRoots)));
  const initScript = loadShellScript("init")
    .replace(/^#.*\n/gm, "")
    .trim();
  const initArguments = [HOSTNAME, RESOLV_CONF, RUN_JOURNAL_DIR, INITIAL_SHELL_EXIT_MARKER];
  return {
    Image: image.digest,
    Hostname: HOSTNAME,
    User: "0",
    WorkingDir: "/",
    Entrypoint: ["/bin/sh", "-c", initScript, "berth-init", ...initArguments],
    Cmd: [],
    OpenStdin: true,
    StdinOnce: true,
    // The container still gets its own network namespace. Setting up even the network `none` doubles the start time.
    NetworkDisabled: true,
    Healthcheck: { Test: ["NONE"] },
    StopSignal: "SIGKILL",
    Labels,
    HostConfig: {
      NetworkMode: "none",
      CapDrop: ["ALL"],
      CapAdd: CAPABILITIES,
      SecurityOpt: ["no-new-privileges"],
      Runtime: runtime,
      StorageOpt: buildStorageOptions(request, engine),
      Init: false,
      LogConfig: { Type: "none", Config: {} },
      Tmpfs: { [RUN_JOURNAL_DIR]: "rw,nosuid,nodev,noexec,size=512m,mode=1777" },
      Mounts: [...bindMounts, ...volumeMounts],
      // The engine rejects a limit above its CPU count. Such a limit is always satisfied, so it is clamped.
      NanoCpus: Math.round(Math.min(limits.cpus, engine.NCPU) * 1e9),
      Memory: limits.memory,
      MemorySwap: limits.memory,
      PidsLimit: limits.pids,
    },
  };
}
