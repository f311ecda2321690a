import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { getErrorMessage } from "../../core/errors.ts";
import type { Settings } from "../config/settings.ts";
import type { Logger } from "./logger.ts";
import { startMetrics } from "./metrics.ts";

function sendStatus(response: ServerResponse, statusCode: number, status: string): void {
  response.writeHead(statusCode, { "content-type": "application/json" }).end(JSON.stringify({ status }));
}

/**
 * Serves `/metrics`, `/healthz` and `/readyz` on `BERTH_METRICS_PORT`, if it is set, until the process exits.
 * The endpoints are unauthenticated, which is why they have a separate port.
 * `checkReadiness` must reject, with the reason, while the process is not ready.
 */
export async function startMonitoringServer(
  settings: Settings,
  log: Logger,
  checkReadiness: () => Promise<void>,
): Promise<void> {
  const { BERTH_METRICS_PORT: port, BERTH_METRICS_HOST: host } = settings;
  if (port === undefined) return;
  const { registry } = await startMetrics();

  async function handleRequest(path: string | undefined, response: ServerResponse): Promise<void> {
    switch (path) {
      case "/metrics": {
        const body = await registry.metrics();
        return void response.writeHead(200, { "content-type": registry.contentType }).end(body);
      }
      case "/readyz":
        await checkReadiness();
        return sendStatus(response, 200, "ok");
      case "/healthz":
        return sendStatus(response, 200, "ok");
      default:
        return sendStatus(response, 404, "unknown path; expected /metrics, /healthz or /readyz");
    }
  }

  const server = createServer((request, response) => {
    const path = request.url?.split("?")[0];
    handleRequest(path, response).catch((error) => sendStatus(response, 503, getErrorMessage(error)));
  });
  await once(server.listen(port, host), "listening").catch((error) => {
    throw new Error(`BERTH_METRICS_PORT: ${getErrorMessage(error)}`);
  });
  server.unref();
  log.info({ host, port }, "serving metrics");
}
