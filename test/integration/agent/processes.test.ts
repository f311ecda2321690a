import type { ProcessReport } from "../../../core/schemas/responses/processes.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { runDocker } from "../../support/docker.ts";
import { buildWaitForFileCommand } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { openStream, type ResponseStream } from "../../support/streams.ts";
import { sleep, waitUntil } from "../../support/wait.ts";

let berth: Installation;
let agent: AgentClient;
beforeAll(async () => {
  berth = await Installation.start();
  agent = await AgentClient.createSession(berth);
});
afterAll(() => berth.destroy());

const findListedProcess = async (id) => (await agent.call("GET", "processes")).data.find((entry) => entry.id === id);

const waitForProcessCount = (commandLine, expectedCount) =>
  waitUntil(
    `${expectedCount} processes run ${commandLine}`,
    async () => (await agent.countProcesses(commandLine)) === expectedCount,
  );

describe("a process", () => {
  test.concurrent("that ignores SIGTERM is killed with its descendants after 5 seconds", async () => {
    const id = await agent.startProcess("trap '' TERM; setsid sleep 601 & (sleep 601 &); sleep 601");
    await waitForProcessCount("sleep 601", 3);
    const startTimeMs = Date.now();
    expect(await agent.call("POST", `processes/${id}/kill`)).toMatchObject({ state: "exited", exit_code: 137 });
    expect(Date.now() - startTimeMs).toBeGreaterThan(4900);
    expect(await agent.countProcesses("sleep 601")).toBe(0);
  });

  test.concurrent("suspends its session's idle timeout until it exits", async () => {
    const session = await AgentClient.createSession(berth, {}, { idle_timeout_seconds: 4 });
    await session.startProcess(buildWaitForFileCommand("idle-gate"));
    await sleep(7000);
    expect((await berth.getSession(session)).phase).toBe("ready");
    await session.writeFile("idle-gate", "");
    expect((await berth.waitForPhase(session, "terminated")).termination_reason).toBe("idle");
  });

  test.concurrent("gets its args, cwd, env and stdin", async () => {
    const args = ["-c", 'echo "$0 $PWD $OWN"; cat', "$HOME"];
    const id = await agent.startProcess("sh", { args, cwd: "/tmp", env: { OWN: "value" }, stdin: "input" });
    expect((await agent.waitForProcess(id)).stdout).toBe("$HOME /tmp value\ninput");
  });

  test.concurrent("is reported with its command and exit status", async () => {
    const args = ["-c", "exit 3"];
    const id = await agent.startProcess("sh", { args });
    const expectedFields = { command: "sh", args, state: "exited", exit_code: 3, ended_at: expect.any(String) };
    expect(await agent.waitForProcess(id)).toMatchObject(expectedFields);
    expect(await findListedProcess(id)).toMatchObject(expectedFields);
  });

  test.concurrent("keeps running when a wait times out", async () => {
    const id = await agent.startProcess(buildWaitForFileCommand("wait-gate"));
    const report = await agent.waitForProcess(id, { timeout_seconds: 0.2 });
    expect(report).toMatchObject({ state: "running", exit_code: null });
    await agent.writeFile("wait-gate", "");
    expect((await agent.waitForProcess(id)).exit_code).toBe(0);
  });

  test.concurrent("is killed after timeout_seconds", async () => {
    const id = await agent.startProcess("sleep 600", { timeout_seconds: 1 });
    expect(await agent.waitForProcess(id)).toMatchObject({ state: "exited", timed_out: true });
  });

  test.concurrent("has its timeout timer stopped when it is killed", async () => {
    const id = await agent.startProcess("sleep 600", { timeout_seconds: 7777 });
    await waitForProcessCount("sleep 7777", 1);
    await agent.call("POST", `processes/${id}/kill`);
    await waitForProcessCount("sleep 7777", 0);
  });

  async function startProcessWithTermHandler() {
    const id = await agent.startProcess("trap 'echo handled; exit 5' TERM; sleep 600 & echo started; wait");
    await agent.waitForOutput(id, "started");
    return id;
  }

  test.concurrent("runs its SIGTERM handler when it is killed", async () => {
    const id = await startProcessWithTermHandler();
    await agent.call("POST", `processes/${id}/kill`);
    expect(await agent.getProcessOutput(id)).toMatchObject({ exit_code: 5, stdout: "started\nhandled\n" });
  });

  test.concurrent("is unchanged by a second kill", async () => {
    const id = await startProcessWithTermHandler();
    const firstResult = await agent.call("POST", `processes/${id}/kill`);
    expect(await agent.call("POST", `processes/${id}/kill`)).toEqual(firstResult);
  });

  test.concurrent("has its orphaned children killed by a kill after its exit", async () => {
    const id = await agent.startProcess("sleep 602 &");
    await agent.waitForProcess(id);
    await waitForProcessCount("sleep 602", 1);
    expect((await agent.call("POST", `processes/${id}/kill`)).exit_code).toBe(0);
    expect(await agent.countProcesses("sleep 602")).toBe(0);
  });

  test.concurrent("is killed when it is released", async () => {
    const id = await agent.startProcess("sleep 603");
    await waitForProcessCount("sleep 603", 1);
    await agent.call("DELETE", `processes/${id}`);
    expect(await agent.countProcesses("sleep 603")).toBe(0);
  });

  test.concurrent("is not found after it is released", async () => {
    const id = await agent.startProcess("sleep 600");
    await agent.call("DELETE", `processes/${id}`);
    expect(await findListedProcess(id)).toBeUndefined();
    expect(await summarizeResponse(agent.request("GET", `processes/${id}/output`))).toMatch(/^404 not_found/);
  });

  const requestStart = (idempotencyKey, command) =>
    agent.request("POST", "processes", { command }, { "idempotency-key": idempotencyKey });

  test.concurrent("starts once for an idempotency key, even after it is released", async () => {
    const requestSameStart = () => requestStart("repeated", "echo x >> starts");
    const ids = (await Promise.all(Array.from({ length: 10 }, requestSameStart))).map(({ body }) => body.id);
    expect(new Set(ids).size).toBe(1);
    await agent.waitForProcess(ids[0]);
    await agent.call("DELETE", `processes/${ids[0]}`);
    expect((await requestSameStart()).body).toMatchObject({ id: ids[0], state: "released" });
    expect(await agent.runShell("cat starts")).toBe("x");
  });

  test.concurrent("is rejected if its idempotency key was used for a different command", async () => {
    expect(await summarizeResponse(requestStart("reused", "true"))).toBe("200");
    expect(await summarizeResponse(requestStart("reused", "false"))).toMatch(/^409 idempotency_conflict/);
  });
});

describe("after the container stops", () => {
  let stoppedSession: AgentClient;
  let processId: string;

  beforeAll(async () => {
    const session = await berth.createReadySession({ config: { env: { TOKEN: "made-up-token" } } });
    stoppedSession = new AgentClient(berth, session.id);
    processId = await stoppedSession.startProcess("sleep 600");
    await runDocker(["kill", session.sandbox.id]);
    await berth.waitForPhase(session, "uncertain");
  });

  test("a process is reported as lost", async () => {
    const report = await stoppedSession.call("GET", `processes/${processId}`);
    expect(report).toMatchObject({ state: "lost", exit_code: null });
  });

  test("a new process is rejected with an error that contains no env values", async () => {
    const request = { command: "true", env: { A: "made-up-value" } };
    const summary = await summarizeResponse(stoppedSession.request("POST", "processes", request));
    expect(summary).toMatch(/^409 sandbox_not_running: .*stopped/);
    expect(summary).not.toContain("made-up");
  });
});

describe("after the API and the worker are killed and restarted", () => {
  let processId: string;
  let cursor: string;

  beforeAll(async () => {
    processId = await agent.startProcess(`echo a; ${buildWaitForFileCommand("crash-gate")}; echo b; exit 3`);
    ({ cursor } = await agent.waitForOutput(processId, "a"));
    const { sandbox } = await berth.getSession(agent);
    await Promise.all([berth.api.stop("SIGKILL"), berth.worker.stop("SIGKILL")]);
    await runDocker(["exec", sandbox.id, "touch", "/workspace/crash-gate"]);
    await Promise.all([berth.api.start(), berth.worker.start()]);
  });

  test("a process that exited in the meantime has its output and exit code", async () => {
    expect(await agent.waitForProcess(processId)).toMatchObject({ exit_code: 3, stdout: "a\nb\n" });
  });

  test("an earlier cursor is still valid", async () => {
    await agent.waitForProcess(processId);
    expect((await agent.getProcessOutput(processId, { cursor })).stdout).toBe("b\n");
  });
});

describe("across a graceful worker restart", () => {
  let pendingReport: Promise<ProcessReport>;
  let stream: ResponseStream;

  beforeAll(async () => {
    const id = await agent.startProcess(`echo a; ${buildWaitForFileCommand("restart-gate")}; echo b`);
    pendingReport = agent.waitForProcess(id);
    stream = await openStream(berth, `sessions/${agent.id}/processes/${id}/output?follow=true`);
    await waitUntil("the stream has data", () => stream.text);
    await berth.worker.stop("SIGTERM");
    await berth.worker.start();
    await agent.writeFile("restart-gate", "");
  });

  test("a pending wait returns the process's result", async () => {
    expect(await pendingReport).toMatchObject({ exit_code: 0, stdout: "a\nb\n" });
  });

  test("an open stream delivers each event once", async () => {
    const fragments = (await stream.completeText).match(/"stdout":"\w|event: exit/g);
    expect(fragments).toEqual(['"stdout":"a', '"stdout":"b', "event: exit"]);
  });
});
