/** Installations for `berth dev`, which generates its own keys and starts its own Temporal server. */
import { updateDevState } from "../../../platform/config/dev-state.ts";
import { Daemon } from "../../support/daemon.ts";
import { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import type { EnvOverrides } from "../../support/processes.ts";

const UNUSED_PID = 2 ** 30;

/** Creates an installation without keys or a Temporal address, as for a new user. Starts no process. */
export async function createDevInstallation(env: EnvOverrides = {}): Promise<Installation> {
  const berth = await Installation.create({
    TEMPORAL_ADDRESS: "",
    BERTH_API_KEY: "",
    BERTH_ENCRYPTION_KEYS: "",
    ...env,
  });
  // `berth dev` reuses these ports, so it does not take Temporal's default ports from a developer's own server.
  const temporal = { pid: UNUSED_PID, port: await findFreePort(), uiPort: await findFreePort() };
  updateDevState(berth.dataDir, { temporal });
  // Never started here. `destroy` removes containers only from the engines of the installation's workers.
  berth.addWorker();
  return berth;
}

/** Starts `berth dev`, and waits until it is ready. `command` is the argv that runs `berth`. */
export const startDevCommand = (command: string[], env: EnvOverrides) =>
  new Daemon([...command, "dev"], env, (output) => output.includes("API key:")).start();
