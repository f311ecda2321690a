import type { ApiResponse } from "../../support/api-client.ts";
import { Installation } from "../../support/installation.ts";
import { LAB } from "../../support/lab.ts";
import { buildBusyboxRequest, buildConflictResponse, CommandGate } from "./helpers.ts";

let berth: Installation;
beforeAll(async () => {
  berth = await Installation.start();
});
afterAll(() => berth.destroy());

const requestCreate = (idempotencyKey: string, body: object) =>
  berth.request("POST", "sessions?wait=60", body, { "idempotency-key": idempotencyKey });

describe("ten concurrent creates with one idempotency key", () => {
  let gate: CommandGate;
  let responses: ApiResponse[];
  let differentBodyResponse: ApiResponse;
  beforeAll(async () => {
    gate = new CommandGate(berth);
    const body = buildBusyboxRequest(berth, [gate.recordStartCommand]);
    responses = await Promise.all(Array.from({ length: 10 }, () => requestCreate("concurrent", body)));
    differentBodyResponse = await requestCreate("concurrent", { ...body, title: "different" });
  });

  test("return the same ready session", () => {
    for (const { body } of responses) expect(body).toMatchObject({ id: responses[0].body.id, phase: "ready" });
  });

  test("create one container", async () => {
    expect(await berth.listContainers(responses[0].body)).toHaveLength(1);
  });

  test("run the setup command once", () => {
    expect(gate.startCount).toBe(1);
  });

  test("reserve the key, so that a different body gets a 409", () => {
    expect(differentBodyResponse).toMatchObject(buildConflictResponse("idempotency_conflict"));
  });
});

describe("a create whose environment and file were deleted afterwards", () => {
  let body: object;
  let firstResponse: ApiResponse;
  beforeAll(async () => {
    const config = { image: LAB.busyboxImage };
    const environment = await berth.call("POST", "environments", { name: "deleted", config });
    const file = await berth.uploadFile("content");
    body = { environment_id: environment.id, resources: [{ type: "file", file_id: file.id, mount_path: "/file" }] };
    firstResponse = await requestCreate("deleted-references", body);
    await berth.call("DELETE", `environments/${environment.id}`);
    await berth.call("DELETE", `files/${file.id}`);
  });

  test("returns its session when repeated with the same key", async () => {
    const response = await requestCreate("deleted-references", body);
    expect(response.body).toMatchObject({ id: firstResponse.body.id, phase: "ready" });
  });

  test("returns 404 when repeated with a new key", async () => {
    expect((await requestCreate("new-key", body)).status).toBe(404);
  });
});

describe("a repeated create that differs only in a confidential value", () => {
  let response: ApiResponse;
  beforeAll(async () => {
    const createWithToken = (TOKEN: string) =>
      requestCreate("confidential", buildBusyboxRequest(berth, [], { env: { TOKEN } }));
    expect((await createWithToken("fake-secret-first")).status).toBe(200);
    response = await createWithToken("fake-secret-second");
  });

  test("gets a 409", () => {
    expect(response).toMatchObject(buildConflictResponse("idempotency_conflict"));
  });

  test("gets a response that contains neither value", () => {
    expect(JSON.stringify(response.body)).not.toContain("fake-secret");
  });
});

test("does not restart a deleted session when its create is repeated", async () => {
  const gate = new CommandGate(berth);
  const body = buildBusyboxRequest(berth, [gate.recordStartCommand]);
  const { id } = (await requestCreate("deleted-session", body)).body;
  await berth.call("DELETE", `sessions/${id}`);
  expect((await requestCreate("deleted-session", body)).body).toMatchObject({ id, phase: "terminated" });
  expect(gate.startCount).toBe(1);
});
