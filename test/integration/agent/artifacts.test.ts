import { randomUUID } from "node:crypto";
import type { ExecResult } from "../../../core/schemas/responses/processes.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { withNewApiKey } from "../../support/api-keys.ts";
import { createArtifact, uploadArtifactArchive } from "../../support/artifacts.ts";
import { createCredential } from "../../support/credentials.ts";
import { listDockerObjects, runDocker } from "../../support/docker.ts";
import { buildWaitForFileCommand } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { createTar } from "../../support/tar-archives.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;
let keyClient: AgentClient;
let tokenClient: AgentClient;
let credentialId: string;

beforeAll(async () => {
  berth = await Installation.start();
  const config = { networking: { type: "none" }, setup_commands: ["touch session-file"] };
  keyClient = await AgentClient.createSession(berth, config);
  tokenClient = await keyClient.withToken();
  credentialId = await createCredential(berth, "TOKEN", "made-up-ticketed-secret");
});
afterAll(() => berth.destroy());

/** Creates an artifact with a unique digest. It requests web.lab.test, prints `$TOKEN` and evaluates its stdin. */
const createUniqueArtifact = () =>
  createArtifact(berth, {
    "main.sh": 'curl -sm 30 http://web.lab.test/; echo "token=$TOKEN"; eval "$(cat)"',
    unique: randomUUID(),
  });

const prepareArtifact = ({ id }, extraFields = {}) =>
  berth.call("POST", `artifacts/${id}/prepare`, { credential_ids: [credentialId], ...extraFields });

async function createApprovedArtifact(approvalFields = {}) {
  const artifact = await createUniqueArtifact();
  const { approval } = await prepareArtifact(artifact);
  const { ticket } = await berth.call("POST", `approvals/${approval.id}/approve`, approvalFields);
  return { artifact, approval, ticket };
}

const requestRun = ({ id }, extraFields = {}) =>
  tokenClient.request("POST", "exec", { artifact_id: id, entrypoint: "main.sh", ...extraFields });

describe("an artifact", () => {
  test.concurrent("is identified by its files, whatever their order", async () => {
    const artifact = await createArtifact(berth, { a: "1", b: "2" });
    expect(artifact).toMatchObject({ digest: expect.stringMatching(/^sha256:[0-9a-f]{64}$/), file_count: 2 });
    expect(await createArtifact(berth, { b: "2", a: "1" })).toEqual(artifact);
  });

  test.concurrent("cannot be run after it is deleted", async () => {
    const artifact = await createUniqueArtifact();
    await berth.call("DELETE", `artifacts/${artifact.id}`);
    expect(await summarizeResponse(requestRun(artifact))).toMatch(/^400 invalid_request: artifact_id: there is no/);
  });

  test.concurrent("is mounted as an executable copy that the sandbox's user owns", async () => {
    const { id } = await createArtifact(berth, { "bin/tool": "#!/bin/sh\necho ran" });
    const resources = [{ type: "artifact", artifact_id: id, mount_path: "/opt/artifact" }];
    const session = await AgentClient.createSession(berth, { user: "1000:1000" }, { resources });
    const output = await session.runShell("cd /opt/artifact; bin/tool; stat -c %u . bin bin/tool");
    expect(output).toBe("ran\n1000\n1000\n1000");
  });

  test.concurrent("is rejected if a path in its large archive is outside the root directory", async () => {
    const archive = await createTar([{ name: "../out" }, { name: "rest", content: "x".repeat(8 << 20) }]);
    expect(await summarizeResponse(uploadArtifactArchive(berth, archive))).toBe(
      "400 invalid_request: file: ../out is outside the archive's root directory",
    );
  });

  test.concurrent("is rejected if its large upload is not a tar archive", async () => {
    const response = uploadArtifactArchive(berth, Buffer.alloc(8 << 20, "x"));
    expect(await summarizeResponse(response)).toMatch(/^400 invalid_request: .*must be a tar/);
  });

  test.concurrent("is not found by another tenant, nor is its approval", async () => {
    const { artifact, approval } = await createApprovedArtifact();
    const otherTenantAdmin = await withNewApiKey(berth, { tenant: "other", owner: "admin", role: "admin" });
    for (const path of [`artifacts/${artifact.id}/prepare`, `approvals/${approval.id}/deny`])
      expect(await summarizeResponse(otherTenantAdmin.request("POST", path, {}))).toMatch(/^404 not_found/);
  });
});

describe("a run with a ticket", () => {
  let containerId: string;
  let sessionProbeOutput: string;
  let runResult: ExecResult;

  beforeAll(async () => {
    const { artifact, ticket } = await createApprovedArtifact();
    const probe = "curl -sm 5 other.lab.test || echo denied; ls /workspace";
    const stdin = `${probe}; touch /tmp/blocked; ${buildWaitForFileCommand("/tmp/continue")}`;
    const response = requestRun(artifact, { ticket, stdin });
    containerId = await waitUntil("the run is blocked", async () => {
      const { data } = await berth.call("GET", "sessions?limit=100");
      const { sandbox } = data.find(({ title }) => title === `run of ${artifact.id}`);
      await runDocker(["exec", sandbox.id, "test", "-e", "/tmp/blocked"]);
      return sandbox.id;
    });
    sessionProbeOutput = await keyClient.runShell(
      "curl -sm 5 web.lab.test || echo denied; grep -ls 'TOKEN=' /proc/[0-9]*/environ; test ! -e /artifact",
    );
    await runDocker(["exec", containerId, "touch", "/tmp/continue"]);
    runResult = (await response).body;
  });

  test("has access to only the ticket's hosts and credentials", () => {
    expect(runResult).toMatchObject({ exit_code: 0, stdout: "hello from the lab\ntoken=***\ndenied\n" });
  });

  test("does not share its hosts, credentials or files with the calling session", () => {
    expect(sessionProbeOutput).toBe("denied");
  });

  test("has its container removed when it exits", async () => {
    const listContainers = () => listDockerObjects(["ps", "-aqf", `id=${containerId}`]);
    await waitUntil("the run's container is removed", async () => (await listContainers()).length === 0);
  });
});

describe("a run", () => {
  test.concurrent("without a ticket gets its arguments, but no host or credential", async () => {
    const { artifact } = await createApprovedArtifact();
    const { body } = await requestRun(artifact, { args: ["a b"], stdin: 'echo "$1"; exit 3' });
    expect(body).toMatchObject({ exit_code: 3, stdout: "token=\na b\n" });
  });

  test.concurrent.each([
    ["entrypoint", "absent.sh"],
    ["entrypoint", "/bin/sh"],
    ["env", { BASH_ENV: "/tmp/other" }],
    ["cwd", "/tmp"],
  ])("with %s %j is rejected, because it could execute unapproved code", async (field, value) => {
    const response = requestRun(await createUniqueArtifact(), { [field]: value });
    expect(await summarizeResponse(response)).toContain(`400 invalid_request: ${field}: `);
  });
});

describe("preparing an artifact", () => {
  test.concurrent("requires no approval without hosts and credentials", async () => {
    const artifact = await createArtifact(berth, { "main.py": "print(1)" });
    const preparation = await prepareArtifact(artifact, { credential_ids: [] });
    expect(preparation).toMatchObject({ status: "approved", approval: null });
  });

  test.concurrent("creates one approval for concurrent requests", async () => {
    const artifact = await createUniqueArtifact();
    const preparations = await Promise.all(Array.from({ length: 3 }, () => prepareArtifact(artifact)));
    const [{ approval }] = preparations;
    expect(approval).toMatchObject({
      digest: artifact.digest,
      hosts: ["web.lab.test"],
      credential_env: [{ credential_id: credentialId, env_var: "TOKEN" }],
    });
    for (const preparation of preparations)
      expect(preparation).toMatchObject({ status: "pending", ticket: null, approval });
  });

  test.concurrent("rejects an unknown credential and names its field", async () => {
    const { id } = await createUniqueArtifact();
    const response = berth.request("POST", `artifacts/${id}/prepare`, { credential_ids: ["absent"] });
    expect(await summarizeResponse(response)).toBe(
      "400 invalid_request: credential_ids[0]: there is no credential absent",
    );
  });

  test.concurrent("reuses the approval of an identical request", async () => {
    const { artifact, approval } = await createApprovedArtifact();
    expect(await prepareArtifact(artifact)).toMatchObject({
      status: "approved",
      approval: { id: approval.id },
      ticket: expect.any(String),
    });
  });

  test.concurrent("requires a new approval for an additional host", async () => {
    const { artifact } = await createApprovedArtifact();
    expect((await prepareArtifact(artifact, { hosts: ["other.lab.test"] })).status).toBe("pending");
  });

  test.concurrent("requires a new approval for different files", async () => {
    await createApprovedArtifact();
    expect((await prepareArtifact(await createUniqueArtifact())).status).toBe("pending");
  });
});

describe("berth approve", () => {
  const createPendingApproval = async () => (await prepareArtifact(await createUniqueArtifact())).approval;

  test.concurrent("lists pending approvals", async () => {
    const { id } = await createPendingApproval();
    expect((await berth.runCli(["approve"])).stdout).toContain(`${id} is pending`);
  });

  test.concurrent("grants an approval and prints its ticket", async () => {
    const { id } = await createPendingApproval();
    expect((await berth.runCli(["approve", id])).stdout).toMatch(/is approved.*web\.lab\.test.*Ticket: +\S/s);
  });
});

describe("a ticket", () => {
  const getExpiryMs = (ticket) => Number(ticket.split(".")[1]);

  async function createExpiredTicket() {
    const { artifact, ticket } = await createApprovedArtifact({ ticket_ttl_seconds: 1 });
    await waitUntil("the ticket has expired", () => Date.now() > getExpiryMs(ticket), 10_000);
    return { artifact, ticket };
  }

  test.concurrent("is rejected for a different artifact", async () => {
    const { ticket } = await createApprovedArtifact();
    expect(await summarizeResponse(requestRun(await createUniqueArtifact(), { ticket }))).toBe(
      "403 forbidden: ticket: was issued for a different artifact",
    );
  });

  test.concurrent("is rejected after ticket_ttl_seconds", async () => {
    const { artifact, ticket } = await createExpiredTicket();
    expect(await summarizeResponse(requestRun(artifact, { ticket }))).toMatch(/^403 forbidden: .*has expired/);
  });

  test.concurrent("is rejected if its expiry time is modified", async () => {
    const { artifact, ticket } = await createExpiredTicket();
    const modifiedTicket = ticket.replace(getExpiryMs(ticket), getExpiryMs(ticket) + 3_600_000);
    const response = requestRun(artifact, { ticket: modifiedTicket });
    expect(await summarizeResponse(response)).toMatch(/^403 forbidden: .*is not valid/);
  });

  test.concurrent("stays invalid after a denial, even if the approval is granted again", async () => {
    const { artifact, approval, ticket } = await createApprovedArtifact();
    await berth.call("POST", `approvals/${approval.id}/deny`);
    await berth.call("POST", `approvals/${approval.id}/approve`);
    expect(await summarizeResponse(requestRun(artifact, { ticket }))).toMatch(/^403 forbidden: .*withdrawn/);
  });

  test.concurrent("is not issued if a session token tries to reverse a denial", async () => {
    const { artifact, approval } = await createApprovedArtifact();
    await berth.call("POST", `approvals/${approval.id}/deny`);
    const response = berth.request("POST", `approvals/${approval.id}/approve`, {}, { "x-api-key": tokenClient.apiKey });
    expect(await summarizeResponse(response)).toMatch(/^403 forbidden/);
    expect(await prepareArtifact(artifact)).toMatchObject({ status: "denied", ticket: null });
  });
});
