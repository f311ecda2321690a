/** Behaviour that is specific to the `ssh` and `local` providers, which provide no isolation. */
import { rmSync, writeFileSync } from "node:fs";
import { Berth } from "../../../client/client.ts";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { createArtifact } from "../../support/artifacts.ts";
import { buildWaitForFileCommand } from "../../support/gates.ts";
import type { Installation } from "../../support/installation.ts";
import { findFreePort } from "../../support/ports.ts";
import { buildInlineFile, buildSessionRequest } from "../../support/session-requests.ts";
import { waitUntil } from "../../support/wait.ts";
import { describeEachProvider, ProvidersFixture } from "./helpers.ts";

let fixture: ProvidersFixture;
let berth: Installation;
beforeAll(async () => {
  fixture = await ProvidersFixture.start("AllowTcpForwarding no");
  berth = fixture.berth;
});
afterAll(() => fixture.destroy());

/** Sends `POST sessions` and returns the response's summary. */
const requestSession = (config: object, apiKey = berth.apiKey) =>
  summarizeResponse(berth.request("POST", "sessions", { config }, { "x-api-key": apiKey }));

describeEachProvider(["ssh", "local"], (config, provider) => {
  let agent: AgentClient;
  let otherAgent: AgentClient;
  beforeAll(async () => {
    [agent, otherAgent] = await Promise.all([
      AgentClient.createSession(berth, config),
      AgentClient.createSession(berth, config),
    ]);
  });

  test.each([
    ["image", "debian:12"],
    ["dockerfile_commands", ["RUN true"]],
    ["user", "1000"],
    ["setup_commands", [{ command: "true", user: "1000" }]],
    ["packages", { pip: ["lab-hello"] }],
    ["limits", { memory: "1GiB" }],
    ["networking", { type: "none" }],
    ["setup_networking", { type: "limited", allowed_hosts: [] }],
    ["cwd", "/workspace/../srv"],
    ["resources", [buildInlineFile("/workspace/../sibling", "")]],
  ])("rejects a config.%s that requires isolation", async (field, value) => {
    expect(await requestSession({ ...config, [field]: value })).toMatch(
      new RegExp(`^400 .*config.${field}.*provides no isolation`),
    );
  });

  test("rejects a network restriction on a ready session", async () => {
    expect(await summarizeResponse(agent.request("POST", "networking", { type: "none" }))).toMatch(
      /^400 .*cannot be enforced/,
    );
  });

  test("rejects an artifact run, which requires a container", async () => {
    const request = { artifact_id: (await createArtifact(berth, { "a.sh": "true" })).id, entrypoint: "a.sh" };
    expect(await summarizeResponse(agent.request("POST", "exec", request))).toMatch(/^400 .*mount the artifact/);
  });

  test("rejects a session from another tenant", async () => {
    const { key } = await berth.call("POST", "keys", { tenant: "other", owner: "admin", role: "admin" });
    const expectedField = provider === "ssh" ? "host" : "type";
    expect(await requestSession(config, key)).toMatch(new RegExp(`^400 invalid_request: config\\.${expectedField}: `));
  });

  test("maps /workspace to a separate directory for each session", async () => {
    await agent.writeFile("/workspace/note", "text");
    expect([await agent.runShell("ls"), await otherAgent.runShell("ls")]).toEqual(["note", ""]);
  });

  test("keeps sandboxes in a directory with mode 0700", async () => {
    expect(await agent.runShell("stat -c %a ../..")).toBe("700");
  });

  test("marks a session as uncertain when its directory is removed", async () => {
    const session = await berth.createReadySession({ config });
    rmSync(`${session.sandbox?.id}`, { recursive: true });
    expect((await berth.waitForPhase(session, "uncertain")).error?.code).toBe("sandbox_vanished");
  });
});

describeEachProvider(["ssh"], (config) => {
  test("logs a host key mismatch without stopping the worker", async () => {
    const { sshServer } = fixture;
    const worker = berth.addWorker({
      BERTH_SSH_HOSTS: sshServer.writeHostsFile({ name: "mismatched", host_key: sshServer.readPublicKey("other") }),
    });
    await worker.start();
    await waitUntil("the worker has logged the mismatch", () => /mismatched: its host key is not/.test(worker.output));
    expect(await worker.stop("SIGTERM")).toBe(0);
  });

  test("rejects a config.host that is not in BERTH_SSH_HOSTS", async () => {
    expect(await requestSession({ type: "ssh", host: "absent" })).toMatch(/^400 invalid_request: config\.host: /);
  });

  test("rejects a tunnel if the host disables AllowTcpForwarding", async () => {
    const { id } = await berth.createReadySession({ config });
    const client = new Berth({ url: berth.url, apiKey: berth.apiKey });
    await expect(client.openTunnel(id, await findFreePort())).rejects.toThrow("AllowTcpForwarding");
  });

  describe("when the SSH connections are lost", () => {
    let session: Session;
    let downloadResponse: Response;

    beforeAll(async () => {
      const step = { name: "blocked", command: `echo x >> runs; echo started; ${buildWaitForFileCommand("gate")}` };
      session = await berth.createSession(buildSessionRequest([step], config));
      const agent = await AgentClient.createSession(berth, config);
      await waitUntil("the step is running", async () =>
        (await berth.getStepLog(session, "blocked")).includes("started"),
      );
      await agent.runShell("truncate -s 4G large");
      downloadResponse = await agent.requestFileRead("large");
      await fixture.sshServer.killConnections();
    });

    test("aborts a download in progress", async () => {
      // `fetch` rejects with this message if the connection closes before the end of the body.
      await expect(downloadResponse.arrayBuffer()).rejects.toThrow("terminated");
    });

    test("runs a step once", async () => {
      writeFileSync(`${(await berth.getSession(session)).sandbox?.id}/workspace/gate`, "");
      await berth.waitForPhase(session, "ready");
      expect(await berth.runShell(session, "cat runs")).toBe("x");
    });
  });
});
