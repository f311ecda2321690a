/** Behaviour that every provider must have. `shell-and-forward.test.ts` covers terminals and port forwarding. */
import { hash, randomBytes } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import type { Session } from "../../../core/schemas/responses/sessions.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { createArtifact } from "../../support/artifacts.ts";
import { runDocker } from "../../support/docker.ts";
import { buildWaitForFileCommand } from "../../support/gates.ts";
import type { Installation } from "../../support/installation.ts";
import { runProcess } from "../../support/processes.ts";
import { buildInlineFile, buildSessionRequest } from "../../support/session-requests.ts";
import { createTar, readTarFiles } from "../../support/tar-archives.ts";
import { waitUntil } from "../../support/wait.ts";
import { buildUniqueSleepCommand, describeEachProvider, ProvidersFixture } from "./helpers.ts";

let fixture: ProvidersFixture;
let berth: Installation;
beforeAll(async () => {
  fixture = await ProvidersFixture.start();
  berth = fixture.berth;
});
afterAll(() => fixture.destroy());

const computeSha256 = (bytes: Buffer) => hash("sha256", bytes);

describeEachProvider(["docker", "ssh", "local"], (config, provider) => {
  const mountedBytes = randomBytes(300_000);
  const serviceCommand = buildUniqueSleepCommand();
  let agent: AgentClient;
  let failedSession: Session;

  beforeAll(async () => {
    const artifact = await createArtifact(berth, { "lib/note": "from the artifact\n" });
    const agentConfig = {
      ...config,
      env: { CONFIGURED: "made-up-value" },
      resources: [
        buildInlineFile("/workspace/tools/greet", "#!/bin/sh\necho hello $EXPORTED", { mode: "0755" }),
        buildInlineFile("/workspace/mounted", mountedBytes),
        { type: "artifact", artifact_id: artifact.id, mount_path: "/workspace/artifact" },
      ],
      setup_commands: [
        'echo EXPORTED=world >> "$BERTH_ENV"; echo "$PWD/tools" >> "$BERTH_PATH"; echo first > order',
        { command: "greet >> ../order", cwd: "/workspace/tools" },
        {
          command: `echo started > service; exec ${serviceCommand}`,
          background: true,
          ready_check: { command: "test -s service" },
        },
      ],
    };
    [agent, failedSession] = await Promise.all([
      AgentClient.createSession(berth, agentConfig),
      berth.createSessionAndWait(buildSessionRequest(["echo cause; exit 7", "touch later"], config)),
    ]);
  });

  test.concurrent("runs each step with the exports of the preceding steps", async () => {
    expect(await agent.runShell("cat order")).toBe("first\nhello world");
  });

  test.concurrent("passes the steps' exports to a process", async () => {
    const processId = await agent.startProcess("greet", { args: [] });
    expect((await agent.waitForProcess(processId)).stdout).toBe("hello world\n");
  });

  test.concurrent("passes config.env to a command", async () => {
    expect(await agent.runShell("echo $CONFIGURED")).toBe("made-up-value");
  });

  test.concurrent("does not pass the worker's environment variables to a command", async () => {
    expect(await agent.runShell("env")).not.toMatch(/BERTH_API_KEY|BERTH_ENCRYPTION_KEYS|TEMPORAL_ADDRESS/);
  });

  test.concurrent("mounts a file", async () => {
    expect(await agent.runShell("sha256sum < mounted")).toBe(`${computeSha256(mountedBytes)}  -`);
  });

  test.concurrent("mounts an artifact", async () => {
    expect(await agent.runShell("cat artifact/lib/note")).toBe("from the artifact");
  });

  test.concurrent("has a running service when the session is ready", async () => {
    expect(await agent.runShell("cat service")).toBe("started");
    expect(await agent.countProcesses(serviceCommand)).toBe(1);
  });

  test.concurrent("reports a failed step's exit code and output", async () => {
    expect(failedSession).toMatchObject({ phase: "failed", error: { exit_code: 7, output: "cause\n" } });
  });

  test.concurrent("runs no step after a failed step", async () => {
    expect(await berth.runShell(failedSession, "ls")).toBe("");
  });

  test.concurrent("kills a timed-out step's process tree", async () => {
    const sleepCommand = buildUniqueSleepCommand();
    const session = await berth.createSessionAndWait(
      buildSessionRequest([{ command: `${sleepCommand} & ${sleepCommand}`, timeout_seconds: 1 }], config),
    );
    expect(session.error?.code).toBe("timed_out");
    expect(await new AgentClient(berth, session.id).countProcesses(sleepCommand)).toBe(0);
  });

  test.concurrent("transfers a 24 MiB file in both directions", async () => {
    const bytes = randomBytes(24 << 20);
    const path = "/workspace/new/large";
    expect(await agent.writeFile(path, bytes)).toEqual({ path, size_bytes: 24 << 20 });
    expect(await agent.runShell("sha256sum < new/large")).toBe(`${computeSha256(bytes)}  -`);
    expect(computeSha256(await agent.readFile("new/large"))).toBe(computeSha256(bytes));
  });

  test.concurrent("transfers a directory as a tar archive in both directions", async () => {
    await agent.writeFile("tree", await createTar([{ name: "a/b", content: "text" }]), { format: "tar" });
    expect(await readTarFiles(await agent.readFile("/workspace/tree", { format: "tar" }))).toEqual({ "./a/b": "text" });
  });

  test.concurrent("lists a directory", async () => {
    await agent.writeFile("listed", await createTar([{ name: "a/b", content: "text" }]), { format: "tar" });
    expect(await agent.listFiles("listed/a")).toMatchObject([{ name: "b", type: "file", size_bytes: 4 }]);
  });

  test.concurrent("rolls back an aborted upload", async () => {
    await agent.writeFile("aborted/file", "old");
    const controller = new AbortController();
    const unendedBody = new ReadableStream({ start: (stream) => stream.enqueue(Buffer.from("new")) });
    const uploadPromise = agent.requestFileWrite("aborted/file", unendedBody, {}, controller.signal);
    await waitUntil("the temporary file exists", async () => (await agent.listFiles("aborted")).length === 2);
    controller.abort();
    await expect(uploadPromise).rejects.toHaveProperty("name", "AbortError");
    await waitUntil("the temporary file is removed", async () => (await agent.listFiles("aborted")).length === 1);
    expect(`${await agent.readFile("aborted/file")}`).toBe("old");
  });

  test.concurrent("completes 30 concurrent transfers", async () => {
    const paths = Array.from({ length: 30 }, (_, index) => `concurrent/${index}`);
    await Promise.all(paths.map((path) => agent.writeFile(path, path)));
    expect((await Promise.all(paths.map((path) => agent.readFile(path)))).map(String)).toEqual(paths);
  });

  describe("when a running process is killed", () => {
    const childCommand = buildUniqueSleepCommand();
    let processId: string;
    beforeAll(async () => {
      processId = await agent.startProcess(`${childCommand} & cat; echo err >&2; echo started; wait`, {
        stdin: "in\n",
      });
      await agent.waitForOutput(processId, "started");
      await agent.call("POST", `processes/${processId}/kill`);
    });

    test("reports its exit code and output", async () => {
      expect(await agent.getProcessOutput(processId)).toMatchObject({
        exit_code: 143,
        stdout: "in\nstarted\n",
        stderr: "err\n",
      });
    });

    test("kills its child process", async () => {
      expect(await agent.countProcesses(childCommand)).toBe(0);
    });
  });

  test.concurrent("removes only a deleted session's sandbox and processes", async () => {
    const sleepCommand = buildUniqueSleepCommand();
    const session = await berth.createReadySession(
      buildSessionRequest([{ command: sleepCommand, background: true, restart: true }], config),
    );
    const sessionAgent = new AgentClient(berth, session.id);
    await sessionAgent.startProcess(
      `mkdir -p read-only/child; chmod 500 read-only; (setsid ${sleepCommand} &); env -i ${sleepCommand}`,
    );
    await waitUntil("3 processes are running", async () => (await sessionAgent.countProcesses(sleepCommand)) === 3);
    const sandboxId = `${session.sandbox?.id}`;
    const hasSandbox = async () =>
      provider === "docker" ? (await runDocker(["ps", "-aqf", `id=${sandboxId}`])) !== "" : existsSync(sandboxId);
    expect(await hasSandbox()).toBe(true);
    await berth.call("DELETE", `sessions/${session.id}`);
    await waitUntil("the sandbox is removed", async () => !(await hasSandbox()));
    expect((await runProcess("pgrep", ["-fx", sleepCommand])).stdout).toBe("");
    expect(await agent.countProcesses(serviceCommand)).toBe(1);
  });

  describe("when the worker is killed", () => {
    let session: Session;
    let processId: string;

    beforeAll(async () => {
      const waitCommand = buildWaitForFileCommand("gate");
      const step = { name: "blocked", command: `echo x >> runs; echo started; ${waitCommand}` };
      session = await berth.createSession(buildSessionRequest([step], config));
      processId = await agent.startProcess(`echo a; ${waitCommand}; echo b; exit 3`);
      await waitUntil("the step is running", async () =>
        (await berth.getStepLog(session, "blocked")).includes("started"),
      );
      await berth.worker.stop("SIGKILL");
      // Let the step and the process finish while no worker is running.
      for (const { id } of [session, agent]) {
        const sandboxId = `${(await berth.getSession({ id })).sandbox?.id}`;
        if (provider === "docker") await runDocker(["exec", sandboxId, "touch", "/workspace/gate"]);
        else writeFileSync(`${sandboxId}/workspace/gate`, "");
      }
      await berth.worker.start();
      await berth.waitForPhase(session, "ready");
    });

    test("runs a step once", async () => {
      expect(await berth.runShell(session, "cat runs")).toBe("x");
    });

    test("keeps a process's output and exit code", async () => {
      expect(await agent.waitForProcess(processId)).toMatchObject({ exit_code: 3, stdout: "a\nb\n" });
    });

    test("keeps one instance of a service running", async () => {
      expect(await agent.countProcesses(serviceCommand)).toBe(1);
    });
  });
});
