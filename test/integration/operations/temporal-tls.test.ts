import { readFileSync, writeFileSync } from "node:fs";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { createCertificate } from "../../support/certificates.ts";
import type { Daemon } from "../../support/daemon.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { findFreePort } from "../../support/ports.ts";
import { runTemporalCli } from "../../support/temporal.ts";
import { waitUntil } from "../../support/wait.ts";
import { startTemporalTlsProxy } from "./temporal-tls-proxy.ts";

const API_KEY = "fake-temporal-key";
const NAMESPACE = `tls-${Date.now()}`;
const SERVER_NAME = "temporal.test";
const CLIENT_NAME = "berth";

let berth: Installation;
let proxy: Awaited<ReturnType<typeof startTemporalTlsProxy>>;
let worker: Daemon;
/** Its CA certificate did not issue the proxy's certificate. */
let misconfiguredWorker: Daemon;

/** Adds a byte order mark and CRLF line endings, as a Windows editor does. */
function convertToWindowsText(path: string): void {
  writeFileSync(path, `\uFEFF${readFileSync(path, "utf8").replaceAll("\n", "\r\n")}`);
}

beforeAll(async () => {
  berth = await Installation.create({ BERTH_DEFAULT_IMAGE: LAB.busyboxImage });
  await runTemporalCli(["operator", "namespace", "create", "-n", NAMESPACE]);
  const authority = await createCertificate(berth.rootDir, "authority");
  const otherAuthority = await createCertificate(berth.rootDir, "other-authority");
  const serverIdentity = await createCertificate(berth.rootDir, SERVER_NAME, authority);
  const clientIdentity = await createCertificate(berth.rootDir, CLIENT_NAME, authority);
  convertToWindowsText(clientIdentity.cert);
  proxy = await startTemporalTlsProxy(serverIdentity, authority, API_KEY);
  const temporalEnv = {
    TEMPORAL_ADDRESS: proxy.address,
    TEMPORAL_NAMESPACE: NAMESPACE,
    TEMPORAL_API_KEY: API_KEY,
    TEMPORAL_TLS_CLIENT_CERT_PATH: clientIdentity.cert,
    TEMPORAL_TLS_CLIENT_KEY_PATH: clientIdentity.key,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: authority.cert,
    TEMPORAL_TLS_SERVER_NAME: SERVER_NAME,
  };
  Object.assign(berth.api.env, temporalEnv);
  worker = berth.addWorker(temporalEnv);
  misconfiguredWorker = berth.addWorker({
    ...temporalEnv,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: otherAuthority.cert,
    BERTH_METRICS_PORT: String(await findFreePort()),
  });
  misconfiguredWorker.launch();
  await Promise.all([berth.api.start(), worker.start()]);
});
afterAll(async () => {
  await berth.destroy();
  proxy.stop();
});

describe("with mTLS and an API key", () => {
  let session: Session;
  beforeAll(async () => {
    session = await berth.createReadySession({ config: {} });
  });

  test("runs the session's workflow in TEMPORAL_NAMESPACE", async () => {
    expect(await runTemporalCli(["workflow", "describe", "-n", NAMESPACE, "-w", session.id])).toContain(session.id);
  });

  test.each([
    ["client", "StartWorkflowExecution"],
    ["worker", "PollActivityTaskQueue"],
  ])("sends the client certificate and the namespace header on the %s connection", (_, method) => {
    expect(proxy.calls).toContainEqual({ method, clientName: CLIENT_NAME, namespace: NAMESPACE });
  });

  test("does not log the API key", () => {
    expect(berth.api.output + worker.output).not.toContain(API_KEY);
  });
});

describe("a worker that does not trust the server's certificate", () => {
  const fetchStatus = async (path: string) =>
    (await fetch(`http://127.0.0.1:${misconfiguredWorker.env.BERTH_METRICS_PORT}/${path}`)).status;

  beforeAll(async () => {
    await waitUntil("the worker has failed to connect", () => /waiting for Temporal/i.test(misconfiguredWorker.output));
  });

  test("logs the certificate error", () => {
    expect(misconfiguredWorker.output).toMatch(/waiting for Temporal.*certificate/i);
  });

  test("passes its liveness probe", async () => {
    expect(await fetchStatus("healthz")).toBe(200);
  });

  test("fails its readiness probe", async () => {
    expect(await fetchStatus("readyz")).toBe(503);
  });

  test("exits with code 0 on SIGTERM", async () => {
    expect(await misconfiguredWorker.stop("SIGTERM")).toBe(0);
  });
});
