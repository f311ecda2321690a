import type { ProcessReport } from "../../../core/schemas/responses/processes.ts";
import { AgentClient } from "../../support/agent-client.ts";
import { summarizeResponse } from "../../support/api-errors.ts";
import { createCredential } from "../../support/credentials.ts";
import { buildWaitForFileCommand } from "../../support/gates.ts";
import { Installation } from "../../support/installation.ts";
import { openStream, type ResponseStream } from "../../support/streams.ts";
import { waitUntil } from "../../support/wait.ts";

let berth: Installation;
let agent: AgentClient;
beforeAll(async () => {
  berth = await Installation.start();
  const credential_id = await createCredential(berth, "SHARED", "made-up-shared-secret");
  agent = await AgentClient.createSession(berth, {
    env: { PLAIN: "made-up-plain-value" },
    credential_env: [{ credential_id }],
  });
});
afterAll(() => berth.destroy());

const runToCompletion = async (command, extraFields = {}) =>
  agent.waitForProcess(await agent.startProcess(command, extraFields));

/**
 * Returns two reads of a process's output: one after `firstCommand`, which must print "one", and one from that read's
 * cursor after `secondCommand`. Between the commands, the process waits for the file `gatePath`.
 */
async function readInTwoParts(gatePath, firstCommand, secondCommand, query = {}) {
  const id = await agent.startProcess(`${firstCommand}; ${buildWaitForFileCommand(gatePath)}; ${secondCommand}`);
  await agent.waitForOutput(id, "one");
  const firstReport = await agent.getProcessOutput(id, query);
  await agent.writeFile(gatePath, "");
  return [firstReport, await agent.waitForProcess(id, { ...query, cursor: firstReport.cursor })];
}

test.concurrent("returns only the output after a cursor, on both streams", async () => {
  const id = await agent.startProcess(
    `echo a; echo early >&2; ${buildWaitForFileCommand("cursor-gate")}; echo b; echo late >&2`,
  );
  const { cursor } = await waitUntil("both streams have output", async () => {
    const report = await agent.getProcessOutput(id);
    return report.stdout !== "" && report.stderr !== "" && report;
  });
  await agent.writeFile("cursor-gate", "");
  const finalReport = await agent.waitForProcess(id, { cursor });
  expect(finalReport).toMatchObject({ stdout: "b\n", stderr: "late\n", truncated: false });
  const emptyReport = await agent.getProcessOutput(id, { cursor: finalReport.cursor });
  expect(emptyReport).toMatchObject({ stdout: "", cursor: finalReport.cursor });
});

test.concurrent("does not split a multibyte character at a cursor", async () => {
  const reports = await readInTwoParts("character-gate", "printf 'one\\342\\230'", "printf '\\203'");
  expect(reports).toMatchObject([{ stdout: "one" }, { stdout: "☃" }]);
});

test.concurrent("applies filter_lines to both streams", async () => {
  const id = await agent.startProcess("seq 12; printf '1\\r\\nx\\n1' >&2");
  const report = await agent.waitForProcess(id, { filter_lines: "^1+$" });
  expect(report).toMatchObject({ stdout: "1\n11\n", stderr: "1\r\n1" });
});

test.concurrent("applies filter_lines to a line only when it is complete", async () => {
  const reports = await readInTwoParts("line-gate", "printf 'one ok\\ntwo '", "echo ok", { filter_lines: "ok$" });
  expect(reports).toMatchObject([{ stdout: "one ok\n" }, { stdout: "two ok\n" }]);
});

test.concurrent.each([
  ["filter_lines", "("],
  ["cursor", "7"],
])("rejects %s=%s and names the parameter", async (parameter, value) => {
  const { id } = await runToCompletion("true");
  const response = agent.request("GET", `processes/${id}/output?${parameter}=${value}`);
  expect(await summarizeResponse(response)).toContain(`400 invalid_request: ${parameter}: `);
});

test.concurrent("returns exactly the maximum output_limit", async () => {
  const { stdout, truncated } = await runToCompletion("yes 1234567 | head -c 30000000", { output_limit: 8 << 20 });
  // A boolean comparison keeps 8 MiB of text out of a failure message.
  expect([stdout.length, stdout === "1234567\n".repeat(1 << 20), truncated]).toEqual([8 << 20, true, true]);
});

test.concurrent("adds a base64 field only for a stream that is not valid text", async () => {
  const bytes = Buffer.from([...Array(256).keys(), 0, 0xe2]);
  await agent.writeFile("bytes", bytes);
  const command = "cat bytes; echo text >&2";
  for (const report of [await runToCompletion(command), await berth.exec(agent, command)]) {
    expect([report.stdout_base64, report.stderr_base64]).toEqual([bytes.toString("base64"), undefined]);
  }
});

test.concurrent("masks a credential that spans two reads", async () => {
  const reports = await readInTwoParts("secret-gate", "printf 'one made-up-sha'", "echo red-secret");
  expect(reports.map(({ stdout }) => stdout).join("")).toBe("one ***\n");
});

describe("a filter_lines pattern with catastrophic backtracking", () => {
  let processId: string;
  let tokenClient: AgentClient;
  let summary = "";
  let concurrentResponseCount = 0;

  beforeAll(async () => {
    processId = (await runToCompletion(`echo ${"a".repeat(60)}b`)).id;
    tokenClient = await agent.withToken();
    const path = `processes/${processId}/output?filter_lines=${encodeURIComponent("^(a+)+$")}`;
    void summarizeResponse(tokenClient.request("GET", path)).then((result) => (summary = result));
    for (; !summary; concurrentResponseCount++) await berth.getSession(agent);
  });

  test("is rejected after a timeout", () => {
    expect(summary).toMatch(/^400 invalid_request: filter_lines: took more than/);
  });

  test("does not block concurrent requests", () => {
    expect(concurrentResponseCount).toBeGreaterThan(3);
  });

  test("does not affect the caller's next filter", async () => {
    expect((await tokenClient.getProcessOutput(processId, { filter_lines: "b$" })).stdout).toContain("ab\n");
  });
});

describe("output over output_limit", () => {
  const TRUNCATED_TAIL = { stdout: "999999\n1000000\n", truncated: true };
  let report: ProcessReport;

  beforeAll(async () => {
    report = await runToCompletion("seq 1000000", { output_limit: 15 });
  });

  test("is truncated to its tail", () => {
    expect(report).toMatchObject(TRUNCATED_TAIL);
  });

  test("is reported as truncated for a cursor in the discarded part", async () => {
    expect(await agent.getProcessOutput(report.id, { cursor: "2.0" })).toMatchObject(TRUNCATED_TAIL);
  });

  test("is not reported as truncated for a cursor at its end", async () => {
    const nextReport = await agent.getProcessOutput(report.id, { cursor: report.cursor });
    expect(nextReport).toMatchObject({ stdout: "", truncated: false });
  });
});

describe("a process's own credential", () => {
  const COMMAND = 'echo "$SHARED,$OWN,$PLAIN"; echo "$OWN" >&2';
  let report: ProcessReport;

  beforeAll(async () => {
    const credential_id = await createCredential(berth, "OWN", "made-up-own-secret");
    report = await runToCompletion(COMMAND, { credential_env: [{ credential_id }] });
  });

  test("is masked like the session's credentials, unlike plain variables", () => {
    expect(report).toMatchObject({ stdout: "***,***,made-up-plain-value\n", stderr: "***\n" });
  });

  test("is masked before filter_lines is applied", async () => {
    expect((await agent.getProcessOutput(report.id, { filter_lines: "own-secret" })).stdout).toBe("");
  });

  test("is not passed to another process", async () => {
    expect((await runToCompletion(COMMAND)).stdout).toBe("***,,made-up-plain-value\n");
  });
});

describe("follow=true", () => {
  const LATER_EVENTS = [
    { type: "output", stdout: "b\n" },
    { type: "exit", exit_code: 4 },
  ];
  const parseEvents = (text) => [...text.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
  let path: string;
  let stream: ResponseStream;
  let firstEventId: string;

  beforeAll(async () => {
    const id = await agent.startProcess(`echo a; ${buildWaitForFileCommand("stream-gate")}; echo b; exit 4`);
    path = `sessions/${agent.id}/processes/${id}/output?follow=true`;
    stream = await openStream(berth, path);
    [, firstEventId] = await waitUntil("the first event is received", () => /^id: (.*)\n/m.exec(stream.text));
    await agent.writeFile("stream-gate", "");
  });

  test("streams output events and then an exit event", async () => {
    expect(stream.contentType).toBe("text/event-stream");
    expect(parseEvents(await stream.completeText)).toMatchObject([{ type: "output", stdout: "a\n" }, ...LATER_EVENTS]);
  });

  test("resumes after Last-Event-ID", async () => {
    const resumedStream = await openStream(berth, path, { "last-event-id": firstEventId });
    expect(parseEvents(await resumedStream.completeText)).toMatchObject(LATER_EVENTS);
  });
});
