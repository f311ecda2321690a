import { hostname } from "node:os";
import { join } from "node:path";
import { formatLocalCapability, formatSshCapability } from "../core/config/capabilities.ts";
import type { Settings } from "../platform/config/settings.ts";
import { readSshHosts } from "../platform/config/ssh-hosts.ts";
import { deriveHostId, type SandboxProvider } from "../sandbox/provider.ts";
import { DockerProvider } from "../sandbox/providers/docker/provider.ts";
import { localTransport } from "../sandbox/providers/local/transport.ts";
import { MachineProvider } from "../sandbox/providers/machine/provider.ts";
import { createSshTransport } from "../sandbox/providers/ssh/transport.ts";

const DEFAULT_LOCAL_CAPACITY = 100;

/** Creates one provider for each host in `settings`: the Docker engine, the local machine and each SSH host. */
export function createProviders(settings: Settings, installationId: string): SandboxProvider[] {
  const { BERTH_LOCAL_TENANT: tenant, BERTH_SSH_HOSTS: sshHostsPath } = settings;
  const providers: SandboxProvider[] =
    settings.BERTH_DOCKER === "on" ? [new DockerProvider(settings, installationId)] : [];
  if (tenant) {
    const rootDirectory = join(settings.BERTH_LOCAL_DIR ?? join(settings.BERTH_DATA_DIR, "sandboxes"), installationId);
    const capacity = settings.BERTH_MAX_SANDBOXES ?? DEFAULT_LOCAL_CAPACITY;
    const hostInfo = {
      id: deriveHostId("local", hostname(), rootDirectory),
      name: `${hostname()} (local)`,
      capacity,
      capabilities: [formatLocalCapability(tenant)],
    };
    providers.push(new MachineProvider(hostInfo, localTransport, rootDirectory));
  }
  for (const host of sshHostsPath ? readSshHosts(sshHostsPath) : []) {
    const { name, capacity } = host;
    const hostInfo = {
      id: deriveHostId("ssh", name),
      name: `${name} (ssh)`,
      capacity,
      capabilities: [formatSshCapability(host.tenant, name)],
    };
    providers.push(new MachineProvider(hostInfo, createSshTransport(host), `${host.root}/${installationId}`));
  }
  if (providers.length === 0)
    throw new Error("BERTH_DOCKER is off, and neither BERTH_LOCAL_TENANT nor BERTH_SSH_HOSTS is set.");
  return providers;
}
