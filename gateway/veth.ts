/** Creates and deletes the veth pair between the gateway and one sandbox. */
import { existsSync, readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { GATEWAY_ADDRESS, type PolicyUpdate, SANDBOX_NETWORK } from "../core/protocols/gateway.ts";
import { runNetworkCommand } from "./run-command.ts";

export interface VethPair {
  /** The interface's name in the gateway. In the sandbox it is `eth0`. */
  interfaceName: string;
  sandboxAddress: string;
}

type SandboxProcess = Pick<PolicyUpdate, "pid" | "container">;

/** Returns true if `pid` exists and belongs to the cgroup of `container`. */
export function isSandboxRunning({ pid, container }: SandboxProcess): boolean {
  try {
    return readFileSync(`/proc/${pid}/cgroup`, "utf8").includes(container);
  } catch {
    return false;
  }
}

/** Calls `callback` with a path to the sandbox's network namespace. Does nothing if the sandbox has stopped. */
async function withNetworkNamespace(
  sandbox: SandboxProcess,
  callback: (namespacePath: string) => Promise<unknown>,
): Promise<void> {
  if (!isSandboxRunning(sandbox)) return;
  // The pid is checked again after the namespace is opened, so pid reuse cannot select another namespace.
  await using namespace = await open(`/proc/${sandbox.pid}/ns/net`);
  if (isSandboxRunning(sandbox)) await callback(`/proc/${process.pid}/fd/${namespace.fd}`);
}

/** Deletes the pair, unless the kernel has already deleted it along with the sandbox's namespace. */
export async function deleteVethPair({ interfaceName }: VethPair): Promise<void> {
  await runNetworkCommand(["ip", "link", "delete", interfaceName]).catch((error) => {
    if (existsSync(`/sys/class/net/${interfaceName}`)) throw error;
  });
}

/**
 * Aborts the sandbox's TCP connections over a deleted pair, so that their programs get an error instead of hanging.
 * Errors are ignored, because not every kernel supports it.
 */
export async function abortStaleConnections(sandbox: SandboxProcess): Promise<void> {
  const killCommand = ["ss", "--kill", "--tcp", "state", "connected", "src", `${SANDBOX_NETWORK}.0.0/16`];
  await withNetworkNamespace(sandbox, (namespacePath) =>
    runNetworkCommand(["nsenter", `--net=${namespacePath}`, ...killCommand]),
  ).catch(() => {});
}

/** Creates the pair and makes the gateway the sandbox's default route. Deletes the pair again if any step fails. */
export async function createVethPair(veth: VethPair, sandbox: SandboxProcess): Promise<void> {
  const { interfaceName, sandboxAddress } = veth;
  const mtu = readFileSync("/sys/class/net/eth0/mtu", "utf8").trim();
  const batchCommand = ["ip", "-batch", "-"];
  await withNetworkNamespace(sandbox, async (namespacePath) => {
    await runNetworkCommand(batchCommand, [
      `link add ${interfaceName} mtu ${mtu} type veth peer name eth0 mtu ${mtu} netns ${namespacePath}`,
      `address add ${GATEWAY_ADDRESS} peer ${sandboxAddress} dev ${interfaceName}`,
      `link set ${interfaceName} up`,
    ]);
    await runNetworkCommand(
      ["nsenter", `--net=${namespacePath}`, ...batchCommand],
      [
        `address add ${sandboxAddress} peer ${GATEWAY_ADDRESS} dev eth0`,
        "link set eth0 up",
        `route add default via ${GATEWAY_ADDRESS}`,
      ],
    );
  }).catch(async (error) => {
    await deleteVethPair(veth);
    throw error;
  });
}
