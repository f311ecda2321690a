import { readFileSync } from "node:fs";
import { createServer as createHttpsServer } from "node:https";
import OpenAI from "openai";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import type { WebhookDelivery } from "../../../core/schemas/responses/webhooks.ts";
import { getErrorSummary } from "../../support/api-errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { createCertificate } from "../../support/certificates.ts";
import { runDocker } from "../../support/docker.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import { type RecordedRequest, RecordingServer } from "./recording-server.ts";

interface Webhook {
  id: string;
  secret: string;
  /** The path and query of its URL, which are unique. */
  path: string;
  /** The client that created it. */
  creator: Installation;
}

let berth: Installation;
let httpReceiver: RecordingServer;
/** Its certificate is valid only for the name `localhost`. */
let httpsReceiver: RecordingServer;
/** Listens on 127.0.0.2, which is not in `BERTH_ALLOWED_PRIVATE_HOSTS`. */
let blockedReceiver: RecordingServer;
let webhooksByReceiver: Awaited<ReturnType<typeof startDeliveryAttempts>>;
let nextPathIndex = 0;

const createTenantAdmin = (tenant: string) => withNewApiKey(berth, { tenant, owner: "ann", role: "admin" });

async function createWebhook(
  creator: Installation,
  extraFields: object = {},
  origin = `http://127.0.0.1:${httpReceiver.port}`,
): Promise<Webhook> {
  const path = `/webhook-${nextPathIndex++}?token=fake-token`;
  const { id, secret } = await creator.call("POST", "webhooks", { url: origin + path, ...extraFields });
  return { id, secret, path, creator };
}

const listDeliveries = async ({ id, creator }: Webhook, caller = creator): Promise<WebhookDelivery[]> =>
  (await caller.call("GET", `webhooks/${id}/deliveries?order=asc`)).data;

const waitForDeliveryState = (webhook: Webhook, expectedState: WebhookDelivery["state"]) =>
  waitUntil(`a delivery of ${webhook.id} is ${expectedState}`, async () =>
    (await listDeliveries(webhook)).find(({ state }) => state === expectedState),
  );

const waitForFailedAttempt = (webhook: Webhook) =>
  waitUntil(`a delivery attempt of ${webhook.id} has failed`, async () =>
    (await listDeliveries(webhook)).find(({ last_error }) => last_error),
  );

/** Verifies the signature with an independent implementation of Standard Webhooks, and returns the event. */
const verifyEvent = ({ body, headers }: RecordedRequest, secret: string) =>
  new OpenAI({ apiKey: "unused" }).webhooks.unwrap(body, headers as Record<string, string>, secret);

/** Creates a webhook for each kind of receiver, and triggers one delivery to each. */
async function startDeliveryAttempts() {
  const admin = await createTenantAdmin("attempts");
  const webhooks = {
    failingOnce: await createWebhook(admin),
    redirecting: await createWebhook(admin),
    gone: await createWebhook(admin),
    validCertificate: await createWebhook(admin, {}, `https://localhost:${httpsReceiver.port}`),
    mismatchedCertificate: await createWebhook(admin, {}, `https://127.0.0.1:${httpsReceiver.port}`),
  };
  const isRetry = () => httpReceiver.listRequests(webhooks.failingOnce.path).length > 1;
  httpReceiver.handlersByPath
    .set(webhooks.failingOnce.path, (response) => response.writeHead(isRetry() ? 204 : 500).end())
    .set(webhooks.redirecting.path, (response) => response.writeHead(307, { location: "/redirected" }).end())
    .set(webhooks.gone.path, (response) => response.writeHead(410).end());
  await admin.createSession({ config: {} });
  return webhooks;
}

beforeAll(async () => {
  berth = await Installation.create({
    BERTH_DEFAULT_IMAGE: LAB.busyboxImage,
    BERTH_ALLOWED_PRIVATE_HOSTS: "127.0.0.1",
  });
  const authority = await createCertificate(berth.rootDir, "authority");
  const { cert, key } = await createCertificate(berth.rootDir, "localhost", authority);
  const httpsServer = createHttpsServer({ cert: readFileSync(cert), key: readFileSync(key) });
  httpReceiver = await RecordingServer.start();
  httpsReceiver = await RecordingServer.start("127.0.0.1", httpsServer);
  blockedReceiver = await RecordingServer.start("127.0.0.2");
  const workers = [1, 2].map(() => berth.addWorker({ NODE_EXTRA_CA_CERTS: authority.cert }));
  await Promise.all([berth.api, ...workers].map((daemon) => daemon.start()));
  // Started here so that the retry delay elapses while the first tests run.
  webhooksByReceiver = await startDeliveryAttempts();
});
afterAll(async () => {
  await berth.destroy();
  for (const receiver of [httpReceiver, httpsReceiver, blockedReceiver]) receiver.stop();
});

describe("with two workers, and sessions that become ready, failed and uncertain", () => {
  let admin: Installation;
  let webhook: Webhook;
  let filteredWebhook: Webhook;
  let readySession: Session;
  let failedSession: Session;
  let requests: RecordedRequest[];
  beforeAll(async () => {
    admin = await createTenantAdmin("events");
    webhook = await createWebhook(admin);
    filteredWebhook = await createWebhook(admin, { events: ["session.failed"] });
    [readySession, failedSession] = await Promise.all([
      admin.createReadySession({ config: {}, metadata: { job: "é" } }),
      admin.createSessionAndWait(buildSessionRequest(["echo step-output; exit 3"])),
    ]);
    await runDocker(["kill", readySession.sandbox?.id ?? ""]);
    await waitUntil("3 events are delivered", async () => {
      return (await listDeliveries(webhook)).filter(({ state }) => state === "delivered").length === 3;
    });
    requests = httpReceiver.listRequests(webhook.path);
  });

  test("sends one signed request for each event", async () => {
    const events = await Promise.all(requests.map((request) => verifyEvent(request, webhook.secret)));
    expect(events.toSorted((left, right) => left.type.localeCompare(right.type))).toMatchObject([
      {
        type: "session.failed",
        data: { id: failedSession.id, error: { code: "command_failed", step_id: "setup-0", exit_code: 3 } },
      },
      { type: "session.ready", data: { id: readySession.id, phase: "ready", metadata: { job: "é" }, error: null } },
      { type: "session.uncertain", data: { id: readySession.id, error: { code: "sandbox_stopped" } } },
    ]);
  });

  test("signs with a secret that is specific to the webhook", async () => {
    await expect(verifyEvent(requests[0] as RecordedRequest, filteredWebhook.secret)).rejects.toThrow(/signature/);
  });

  test("omits step output from the requests", () => {
    expect(JSON.stringify(requests)).not.toContain("step-output");
  });

  test("sends only the event types that a webhook lists", async () => {
    expect((await listDeliveries(filteredWebhook)).map(({ payload }) => payload.type)).toEqual(["session.failed"]);
  });

  test.each(["webhooks", "audit"])("omits the secret from GET /v1/%s", async (path) => {
    expect(JSON.stringify(await admin.call("GET", path))).not.toContain(webhook.secret);
  });

  test("does not log the secret", () => {
    expect(berth.workers.map(({ output }) => output).join()).not.toContain(webhook.secret);
  });

  test("stores the URL and the secret encrypted", () => {
    const rows = berth.query<{ target: Uint8Array }>("select target from webhooks");
    expect(rows).not.toEqual([]);
    expect(rows.map(({ target }) => Buffer.from(target).toString()).join()).not.toMatch(/whsec_|fake-token/);
  });
});

describe("the event of a user's session", () => {
  let admin: Installation;
  let webhooksByCreator: Record<"admin" | "owner" | "sameTenantUser" | "revokedAdmin" | "otherTenantAdmin", Webhook>;
  beforeAll(async () => {
    admin = await createTenantAdmin("scopes");
    const owner = await withNewApiKey(admin, { owner: "bo" });
    const sameTenantUser = await withNewApiKey(admin, { owner: "cy" });
    const revokedAdmin = await withNewApiKey(admin, { owner: "di", role: "admin" });
    const otherTenantAdmin = await withNewApiKey(berth, { tenant: "other", owner: "bo", role: "admin" });
    webhooksByCreator = {
      admin: await createWebhook(admin),
      owner: await createWebhook(owner),
      sameTenantUser: await createWebhook(sameTenantUser),
      revokedAdmin: await createWebhook(revokedAdmin),
      otherTenantAdmin: await createWebhook(otherTenantAdmin),
    };
    await admin.call("DELETE", `keys/${revokedAdmin.keyId}`);
    await owner.createReadySession({ config: {} });
  });

  test.concurrent("is sent to that user's webhook", async () => {
    expect(await listDeliveries(webhooksByCreator.owner, admin)).toHaveLength(1);
  });

  test.concurrent("is sent to the webhook of the tenant's admin", async () => {
    expect(await listDeliveries(webhooksByCreator.admin)).toHaveLength(1);
  });

  test.concurrent("is not sent to another user's webhook", async () => {
    expect(await listDeliveries(webhooksByCreator.sameTenantUser, admin)).toEqual([]);
  });

  test.concurrent("is not sent to another tenant's webhook with the same owner name", async () => {
    expect(await listDeliveries(webhooksByCreator.otherTenantAdmin)).toEqual([]);
  });

  test.concurrent("is not sent to a webhook that is inactive because its API key was revoked", async () => {
    const webhook = webhooksByCreator.revokedAdmin;
    expect(await admin.call("GET", `webhooks/${webhook.id}`)).toMatchObject({ active: false, scope: "tenant" });
    expect(await listDeliveries(webhook, admin)).toEqual([]);
  });
});

describe("POST /v1/webhooks", () => {
  const BLOCKED_MESSAGE = "BERTH_ALLOWED_PRIVATE_HOSTS";

  test.concurrent.each([
    ["a blocked address", () => `http://127.0.0.2:${blockedReceiver.port}/`, BLOCKED_MESSAGE],
    ["a blocked address in hexadecimal", () => `http://0x7f.2:${blockedReceiver.port}/`, BLOCKED_MESSAGE],
    ["the API's own address", () => berth.url, BLOCKED_MESSAGE],
    ["no scheme", () => `127.0.0.1:${httpReceiver.port}`, "must be an http:// or https:// URL"],
    ["credentials", () => `http://a:b@127.0.0.1:${httpReceiver.port}/`, "must not contain a user or password"],
    ["an IPv4-mapped IPv6 address", () => `http://[::ffff:127.0.0.2]:${blockedReceiver.port}/`, "IPv4"],
  ])("rejects a URL with %s", async (_, buildUrl, expectedMessage) => {
    const response = await berth.request("POST", "webhooks", { url: buildUrl() });
    expect(getErrorSummary(response)).toEqual([400, "url", expect.stringContaining(expectedMessage)]);
  });
});

describe("a delivery", () => {
  test.concurrent("is retried after status 500", async () => {
    const delivery = await waitForDeliveryState(webhooksByReceiver.failingOnce, "delivered");
    expect(delivery).toMatchObject({ attempts: 2, last_status: 204, last_error: null, next_attempt_at: null });
  });

  test.concurrent("has the same webhook-id header in each attempt", async () => {
    const { id } = await waitForDeliveryState(webhooksByReceiver.failingOnce, "delivered");
    const requests = httpReceiver.listRequests(webhooksByReceiver.failingOnce.path);
    expect(requests.map(({ headers }) => headers["webhook-id"])).toEqual([id, id]);
  });

  test.concurrent("does not follow a redirect", async () => {
    const delivery = await waitForFailedAttempt(webhooksByReceiver.redirecting);
    expect(delivery).toMatchObject({ state: "pending", last_status: 307 });
    expect(httpReceiver.listRequests("/redirected")).toEqual([]);
  });

  test.concurrent("is not retried after status 410", async () => {
    expect(await waitForFailedAttempt(webhooksByReceiver.gone)).toMatchObject({ state: "failed", attempts: 1 });
  });

  test.concurrent("is sent over HTTPS if the certificate is valid", async () => {
    await waitForDeliveryState(webhooksByReceiver.validCertificate, "delivered");
    expect(httpsReceiver.listRequests(webhooksByReceiver.validCertificate.path)).toHaveLength(1);
  });

  test.concurrent("is not sent if the certificate does not match the host", async () => {
    const { last_error } = await waitForFailedAttempt(webhooksByReceiver.mismatchedCertificate);
    expect(last_error).toContain("ERR_TLS_CERT_ALTNAME_INVALID");
    expect(httpsReceiver.listRequests(webhooksByReceiver.mismatchedCertificate.path)).toEqual([]);
  });

  // Not concurrent: an earlier test reads this webhook.
  test("is deleted with its webhook", async () => {
    const webhook = webhooksByReceiver.redirecting;
    await waitForFailedAttempt(webhook);
    await webhook.creator.call("DELETE", `webhooks/${webhook.id}`);
    expect(berth.query("select id from deliveries where webhook_id = ?", webhook.id)).toEqual([]);
  });
});

describe("a delivery whose worker is killed during an attempt", () => {
  let webhook: Webhook;
  let requestCountAtKill: number;
  let delivery: WebhookDelivery;
  beforeAll(async () => {
    const admin = await createTenantAdmin("crash");
    webhook = await createWebhook(admin, {}, `http://localhost:${httpReceiver.port}`);
    // The receiver never responds.
    httpReceiver.handlersByPath.set(webhook.path, () => {});
    await admin.createReadySession({ config: {} });
    await waitUntil("an attempt is in progress", () => httpReceiver.listRequests(webhook.path).length > 0);
    await Promise.all(berth.workers.map((worker) => worker.stop()));
    requestCountAtKill = httpReceiver.listRequests(webhook.path).length;
    // Expires the killed worker's lease, and leaves one attempt.
    berth.query("update deliveries set due_at = 0, attempts = 9 where webhook_id = ?", webhook.id);
    // A range does not allow a loopback address, so this worker blocks the receiver.
    await berth.addWorker({ BERTH_ALLOWED_PRIVATE_HOSTS: "127.0.0.0/8" }).start();
    delivery = await waitForDeliveryState(webhook, "failed");
  });

  test("is retried by another worker", () => {
    expect(delivery.attempts).toBe(10);
  });

  test("is not sent if its host name resolves to a blocked address at the time of the retry", () => {
    expect(delivery.last_error).toContain("BERTH_ALLOWED_PRIVATE_HOSTS");
    expect(httpReceiver.listRequests(webhook.path)).toHaveLength(requestCountAtKill);
  });
});
