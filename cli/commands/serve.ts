/** The server commands: `berth api`, `berth worker` and `berth dev`. */
import { generateMissingKeys, getDevStatePath, loadSettings } from "../../platform/config/dev-state.ts";
import { buildTemporalConnectionOptions } from "../../platform/temporal/connection-options.ts";
import { runComponents } from "../components.ts";
import { startTemporalDevServer } from "../dev/temporal-server.ts";
import { printLine } from "../output/print.ts";

const importApi = () => import("../../api/server.ts");
const importWorker = () => import("../../workers/worker.ts");

/** `berth api`: runs the HTTP API. */
export function runApiCommand(): Promise<never> {
  return runComponents("api", async (components, settings, log) => {
    components.push(await (await importApi()).startApi(settings, log));
  });
}

/** `berth worker`: runs a worker. */
export function runWorkerCommand(): Promise<never> {
  return runComponents("worker", async (components, settings, log) => {
    components.push(await (await importWorker()).startWorker(settings, log));
  });
}

/** `berth dev`: runs the API, a worker and, unless `TEMPORAL_ADDRESS` is set, a Temporal dev server. */
export function runDevCommand(): Promise<never> {
  return runComponents("dev", async (components, initialSettings, log) => {
    const dataDirectory = initialSettings.BERTH_DATA_DIR;
    const needsDevServer = !process.env.TEMPORAL_ADDRESS;
    if (needsDevServer && buildTemporalConnectionOptions(initialSettings).tls) {
      throw new Error(
        "The Temporal dev server has no TLS. Set TEMPORAL_ADDRESS, or unset TEMPORAL_API_KEY and TEMPORAL_TLS*.",
      );
    }
    generateMissingKeys(initialSettings);
    const modulesPromise = Promise.all([importApi(), importWorker()]);
    if (needsDevServer) components.push(await startTemporalDevServer(dataDirectory));
    const [{ startApi }, { assertEngineReachable, startWorker }] = await modulesPromise;

    // Reloaded, because the state file now contains the keys and the dev server's address.
    const settings = loadSettings();
    if (settings.BERTH_DOCKER === "on") await assertEngineReachable();
    const worker = await startWorker(settings, log);
    components.push(worker);
    // The API starts last, so that a session can start as soon as the API responds.
    const api = await startApi(settings, log, worker.store);
    components.push(api);

    printLine(`Berth is up.\n  API:          ${api.url}`);
    if (settings.BERTH_TEMPORAL_UI_URL) printLine(`  Temporal UI:  ${settings.BERTH_TEMPORAL_UI_URL}`);
    const keyLocation = process.env.BERTH_API_KEY ? "BERTH_API_KEY" : `apiKey in ${getDevStatePath(dataDirectory)}`;
    printLine(`  API key:      ${keyLocation}`);
  });
}
