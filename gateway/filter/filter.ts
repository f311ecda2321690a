/** The unprivileged process that answers limited sandboxes' DNS queries and proxies their TCP connections. */
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { getErrorMessage } from "../../core/errors.ts";
import type { AddressRules } from "../../platform/network/address-ranges.ts";
import { DenialLog } from "./denial-log.ts";
import { startDnsServer } from "./dns.ts";
import { proxyConnection } from "./proxy.ts";
import { SandboxFilterState } from "./sandbox-state.ts";
import { UpstreamResolver } from "./upstream-resolver.ts";

/** A packet that the firewall rejected, or redirected to the filter. */
export interface ConnectionAttempt {
  source: string;
  destination: string;
  port: number;
}

interface SandboxPolicy {
  address: string;
  sandboxId: string;
  /** Null for an unrestricted sandbox, which is registered only so that its denials can be reported. */
  allowedHosts: string[] | null;
}

function createFilterMethods() {
  const resolver = new UpstreamResolver();
  const denialLog = new DenialLog();
  /** The source address identifies a sandbox, because the firewall drops spoofed packets. */
  const sandboxesByAddress = new Map<string, SandboxFilterState>();
  const serversByPort = new Map<number, Server>();
  const dnsServerStarted = startDnsServer((address) => sandboxesByAddress.get(address));

  async function startProxyServer(port: number): Promise<void> {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
      const sandbox = sandboxesByAddress.get(client.remoteAddress ?? "");
      if (sandbox) proxyConnection(sandbox, client);
      else client.destroy();
    });
    await once(server.listen(port, "0.0.0.0"), "listening");
    // An accept error such as EMFILE must drop one connection, not crash the gateway.
    server.on("error", () => {});
    serversByPort.set(port, server);
  }

  return {
    /** Sets the address rules, and listens on exactly `ports`. */
    async configure({ addressRules, ports }: { addressRules: AddressRules; ports: number[] }) {
      await dnsServerStarted;
      resolver.configure(addressRules);
      for (const [port, server] of serversByPort) {
        if (!ports.includes(port) && serversByPort.delete(port)) server.close();
      }
      await Promise.all(ports.filter((port) => !serversByPort.has(port)).map(startProxyServer));
    },

    async setSandboxPolicy({ address, sandboxId, allowedHosts }: SandboxPolicy) {
      const sandbox =
        sandboxesByAddress.get(address) ??
        new SandboxFilterState(resolver, (denial) => denialLog.add(sandboxId, denial));
      sandboxesByAddress.set(address, sandbox);
      sandbox.isLimited = allowedHosts !== null;
      sandbox.setAllowedHosts(allowedHosts ?? []);
    },

    /** Resets the sandbox's connections and deletes its state. */
    async removeSandbox(address: string) {
      sandboxesByAddress.get(address)?.setAllowedHosts([]);
      sandboxesByAddress.delete(address);
    },

    async recordConnectionAttempts(attempts: ConnectionAttempt[]) {
      for (const { source, destination, port } of attempts) {
        const sandbox = sandboxesByAddress.get(source);
        if (sandbox?.isLimited && serversByPort.has(port)) sandbox.recordOriginalDestination(destination);
        else sandbox?.reportDeniedAddress(destination, port);
      }
    },

    listDenials: async (afterSequence: number) => denialLog.listAfter(afterSequence),
  };
}

/** The methods that the controller calls over IPC. */
export type FilterMethods = ReturnType<typeof createFilterMethods>;

/** Serves the controller's calls, and exits when the controller disconnects. */
export function runFilter(): void {
  const methods = createFilterMethods();
  process.on("disconnect", () => process.exit());
  process.on("message", ({ id, method, input }: { id: number; method: keyof FilterMethods; input: never }) => {
    methods[method](input).then(
      (result) => process.send?.({ id, result }),
      (error) => process.send?.({ id, error: getErrorMessage(error) }),
    );
  });
}
