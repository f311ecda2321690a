import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { getErrorMessage } from "../core/errors.ts";
import { GATEWAY_ADDRESS, type GatewayCommand, gatewayRequestSchema } from "../core/protocols/gateway.ts";
import { CONTROL_SOCKET_PATH } from "./constants.ts";
import { FilterProcess } from "./filter-process.ts";
import { Firewall } from "./firewall.ts";
import { REDIRECT_RANGE } from "./ruleset.ts";
import { runNetworkCommand } from "./run-command.ts";
import { SandboxNetworks } from "./sandbox-networks.ts";

const REFRESH_INTERVAL_MS = 10_000;

/** Runs the gateway's main process: starts the filter, and executes the commands that arrive on the control socket. */
export async function runController(): Promise<void> {
  await runNetworkCommand(
    ["ip", "-batch", "-"],
    [`address add ${GATEWAY_ADDRESS}/32 dev lo`, `route add local ${REDIRECT_RANGE} dev lo`],
  );
  const filter = new FilterProcess();
  const firewall = new Firewall(filter);
  const networks = new SandboxNetworks(filter, firewall);

  async function executeCommand(command: GatewayCommand, worker: Socket): Promise<object> {
    if (command.type === "configure") await firewall.configure(worker, command);
    else if (!firewall.isConfigured) throw new Error(`command "${command.type}" requires a configured firewall`);
    else if (command.type === "policy") await networks.applyPolicy(command);
    else {
      await firewall.flushConnectionAttempts();
      return { denials: await filter.call("listDenials", command.after) };
    }
    return {};
  }

  async function handleRequest(line: string, worker: Socket): Promise<void> {
    // `order` is the protocol's key for the command.
    const { id, order: command } = gatewayRequestSchema.parse(JSON.parse(line));
    const result = await executeCommand(command, worker).catch((error) => ({ error: getErrorMessage(error) }));
    worker.write(`${JSON.stringify({ id, ...result })}\n`);
  }

  setInterval(() => {
    Promise.all([networks.removeStoppedSandboxes(), firewall.refresh()]).catch((error) =>
      process.stderr.write(`${getErrorMessage(error)}\n`),
    );
  }, REFRESH_INTERVAL_MS);
  rmSync(CONTROL_SOCKET_PATH, { force: true });
  process.umask(0o077);
  createServer((worker) => {
    createInterface({ input: worker })
      .on("error", () => worker.destroy())
      .on("line", (line) => handleRequest(line, worker).catch(() => worker.destroy()));
  }).listen(CONTROL_SOCKET_PATH);
}
