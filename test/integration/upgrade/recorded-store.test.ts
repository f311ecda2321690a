/** The current API, run from source on the database and blobs that the release wrote. */
import { once } from "node:events";
import { createServer } from "node:net";
import type { StoredValue } from "../../fixtures/format-1/fixture.ts";
import { copyDataDirectory, manifest, recordedResponses, recordedValues } from "../../fixtures/format-1/recording.ts";
import { listStoredValues } from "../../fixtures/format-1/stored-values.ts";
import { ApiClient } from "../../support/api-client.ts";
import { createArtifact } from "../../support/artifacts.ts";
import { ApiReplica } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { querySqlite } from "../../support/sql.ts";

/** A mock Temporal server that closes every connection. The API stores new sessions regardless. */
const unavailableTemporal = createServer((socket) => socket.destroy());

let data: ReturnType<typeof copyDataDirectory>;
let api: ApiReplica;
let berth: ApiClient;

beforeAll(async () => {
  data = copyDataDirectory();
  const temporalPort = await findFreePort();
  await once(unavailableTemporal.listen(temporalPort, "127.0.0.1"), "listening");
  const env = {
    ...data.env,
    BERTH_PORT: String(await findFreePort()),
    TEMPORAL_ADDRESS: `127.0.0.1:${temporalPort}`,
    CLOCK_START_MS: String(manifest.recordedAt),
  };
  api = await new ApiReplica(env, "test/integration/upgrade/serve-api.ts").start();
  berth = new ApiClient(api.url, data.env.BERTH_API_KEY);
});

afterAll(async () => {
  await api?.stop();
  unavailableTemporal.close();
  data.remove();
});

const requestWithKey = (apiKey: string, path: string) => berth.request("GET", path, undefined, { "x-api-key": apiKey });

// These run first, and in the recorded order, because the other tests create objects.
describe("returns the same response as the release", () => {
  const getRoute = ({ path }: { path: string }) =>
    path
      .replace(/\?.*/, "")
      .replace(/[a-z]+_[0-9a-z]{26}/, ":id")
      .replace(/steps\/[^/]+/, "steps/:step");

  test.each([...Map.groupBy(recordedResponses, getRoute)])("GET %s", async (_route, responses) => {
    for (const { path, apiKey, body } of responses) {
      const response = await berth.requestFromRoot("GET", path, undefined, { "x-api-key": apiKey });
      expect({ path, status: response.status, body: response.body }).toEqual({ path, status: 200, body });
    }
  });
});

describe("authenticates", () => {
  test("an API key as its owner", async () => {
    const { body } = await requestWithKey(manifest.apiKeys.user, "sessions");
    expect(new Set(body.data.map(({ created_by }) => created_by))).toEqual(new Set(["ann"]));
  });

  test("no revoked API key", async () => {
    expect(await requestWithKey(manifest.apiKeys.revoked, "sessions")).toMatchObject({ status: 401 });
  });

  test.each(Object.entries(manifest.tokens))("the session token %s", async (_name, { sessionId, token }) => {
    expect(await requestWithKey(token, `sessions/${sessionId}/processes`)).toMatchObject({ status: 200 });
  });

  test("a session token only for the tools that it was granted", async () => {
    const { sessionId, token } = manifest.tokens.fromRootKey;
    expect(await requestWithKey(token, `sessions/${sessionId}/files?path=/host`)).toMatchObject({ status: 403 });
  });
});

describe("reproduces", () => {
  test.each(Object.entries(manifest.creates))("the idempotency hash of the request %s", async (_name, create) => {
    const response = await berth.requestFromRoot("POST", create.path, create.body, {
      "idempotency-key": create.idempotencyKey,
    });
    expect(response).toMatchObject({ status: 200, body: { id: create.id } });
  });

  test("an artifact's digest", async () => {
    expect(await createArtifact(berth, manifest.artifact.files)).toMatchObject({ id: manifest.artifact.id });
  });

  test("an approval's scope hash", async () => {
    const preparation = await berth.call(
      "POST",
      `artifacts/${manifest.artifact.id}/prepare`,
      manifest.approval.prepareBody,
    );
    expect(preparation.approval).toMatchObject({ id: manifest.approval.id, status: "approved" });
  });

  test("a pool's key and plan, so it does not rewrite the pool", async () => {
    const readPools = () =>
      querySqlite(data.databasePath, "select environment_id, key, frozen from pools where key is not null");
    const [recordedPool] = recordedValues.filter(({ table }) => table === "pools");
    const poolsBefore = readPools();
    // Every update makes the API compute the pool again.
    await berth.call("POST", `environments/${recordedPool.primaryKey.environment_id}`, { description: "updated" });
    expect(readPools()).toEqual(poolsBefore);
    expect(listStoredValues(data.databasePath)).toContainEqual(recordedPool);
  });
});

describe("stores the same as the release for the session request", () => {
  const NAMES = [
    "full",
    "warm",
    "cachePartial",
    "midBuild",
    "privateImage",
    "notCacheable",
    "failed",
    "local",
    "queued",
  ];
  const newSessionIds = new Map<string, string>();
  let currentValues: StoredValue[];

  beforeAll(async () => {
    for (const name of NAMES) newSessionIds.set(name, (await berth.createSession(manifest.creates[name].body)).id);
    currentValues = listStoredValues(data.databasePath);
  });

  /** Returns a session's spec, resources and step inputs as they are stored, by column name or step ID. */
  const getPlanValues = (values: StoredValue[], sessionId?: string) =>
    Object.fromEntries(
      values
        .filter(
          ({ table, primaryKey }) => ["specs", "step_inputs"].includes(table) && primaryKey.session_id === sessionId,
        )
        .map(({ column, primaryKey, value }) => [primaryKey.step_id ?? column, value]),
    );

  const readCacheKeys = (sessionId = "") =>
    querySqlite(
      data.databasePath,
      `select steps.id, operation, stage_key, pool_key from steps join sessions on sessions.id = session_id
       where session_id = ? order by position`,
      [sessionId],
    );

  test.each(NAMES)("%s: spec and step inputs", (name) => {
    const expected = getPlanValues(recordedValues, manifest.creates[name].id);
    expect(expected).toHaveProperty("spec");
    expect(getPlanValues(currentValues, newSessionIds.get(name))).toEqual(expected);
  });

  test.each(NAMES)("%s: steps, cache keys and pool key", (name) => {
    const expected = readCacheKeys(manifest.creates[name].id);
    expect(expected).not.toEqual([]);
    expect(readCacheKeys(newSessionIds.get(name))).toEqual(expected);
  });
});
