import type Docker from "dockerode";
import { generateRandomHex } from "../../../platform/crypto.ts";
import { createContainer, removeContainer } from "./containers.ts";
import { callDocker, DockerApiError } from "./docker-api.ts";
import { DOCKER_LABEL, DOCKER_ROLE } from "./labels.ts";

/** The fields of the engine's `/info` response that Berth reads. */
interface DockerSystemInfo {
  ID: string;
  Name: string;
  DockerRootDir: string;
  Driver: string;
  DriverStatus: string[][] | null;
  NCPU: number;
  MemTotal: number;
  MemoryLimit: boolean;
  CpuCfsQuota: boolean;
  PidsLimit: boolean;
}

export interface EngineInfo extends DockerSystemInfo {
  supportsDiskQuota: boolean;
}

/** Reads the engine's properties. `probeImage` is used for a container that is created but never started. */
export async function readEngineInfo(docker: Docker, probeImage: string): Promise<EngineInfo> {
  const systemInfo = await callDocker<DockerSystemInfo>(() => docker.info());
  return { ...systemInfo, supportsDiskQuota: await detectDiskQuotaSupport(docker, systemInfo, probeImage) };
}

/** Returns true if the engine enforces `StorageOpt.size`. The containerd image store accepts the option but ignores it. */
async function detectDiskQuotaSupport(
  docker: Docker,
  { Driver, DriverStatus }: DockerSystemInfo,
  probeImage: string,
): Promise<boolean> {
  const driverStatus = (DriverStatus ?? []).flat().join(" ");
  if (driverStatus.includes("containerd")) return false;
  if (Driver !== "overlay2" || !driverStatus.includes("Backing Filesystem xfs")) return Driver === "btrfs";
  // Support depends on XFS's mount options, which the API does not report, so create a container with a quota.
  const name = `berth-probe-${generateRandomHex()}`;
  try {
    return await createContainer(docker, name, {
      Image: probeImage,
      Cmd: ["true"],
      Labels: { [DOCKER_LABEL.role]: DOCKER_ROLE.probe },
      HostConfig: { NetworkMode: "none", StorageOpt: { size: "1g" } },
    });
  } catch (error) {
    if (error instanceof DockerApiError) return false;
    throw error;
  } finally {
    await removeContainer(docker, name);
  }
}
